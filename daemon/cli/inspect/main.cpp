// bulkhead-inspect: the client's commands that need ncurses, hwloc or libcgroup, or are too large to carry along.
#include "cli/inspect/commands.hpp"

int main(int count, char** words) {
  using namespace bulkhead::client;
  return dispatch({words, static_cast<std::size_t>(count)}, [](const Invocation& invocation) {
    if (invocation.command == "top") return top(invocation);
    return invocation.command == "timeline" ? timeline(invocation) : doctor(invocation);
  });
}
