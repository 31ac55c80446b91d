// bulkhead: the client. It is linked statically so that it starts fast, and hands the commands that need large
// libraries to other programs.
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "common/os/file.hpp"

int main(int count, char** words) {
  using namespace bulkhead;
  return client::dispatch(
      {words, static_cast<std::size_t>(count)}, [words](const client::Invocation& asked) -> Result<int> {
        const std::string program = TRY(os::sibling_program(asked.nats ? "bulkhead-cluster" : "bulkhead-inspect"));
        ::execv(program.c_str(), words);
        if (asked.nats && errno == ENOENT) return fail("--nats needs {}, from the package bulkhead-bridge", program);
        return fail_errno("cannot run {}", program);
      });
}
