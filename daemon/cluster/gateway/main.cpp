// bulkhead-cluster: the client's commands with --nats, which need libnats.
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "cluster/gateway/gateway.hpp"

int main(int count, char** words) {
  using namespace bulkhead;
  const int status = client::dispatch({words, static_cast<std::size_t>(count)}, [](const client::Invocation& asked) {
    return asked.nats ? cluster::run_command(asked) : fail("use bulkhead, which runs this program for --nats");
  });
  ::_exit(status);  // libnats would wait for its threads.
}
