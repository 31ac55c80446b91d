#pragma once

#include "bulkheadd/rpc/payload_port.hpp"
#include "bulkheadd/rpc/rpc_call.hpp"
#include "common/base/result.hpp"
#include "common/model/item_command.hpp"
#include "common/model/saved_job.hpp"
#include "common/protocol/keeper_protocol.hpp"
#include "core/lifecycle/job.hpp"

namespace bulkhead::server {

// What one launch runs. It shares all that may be large.
struct Command {
  struct Item {
    std::shared_ptr<const ItemCommand> command;
    Payload word;
    std::uint64_t number = 0;
    unsigned slot = 0;
  };

  std::shared_ptr<const Program> program;
  std::optional<Item> item = {};  // Then it makes the arguments.
  keeper::Stdio stdio = keeper::Stdio::captured;
  os::SharedFds fds = {};
  os::SharedFd folder = {};
  bool keeps_setuid = false;  // Whatever the pool says.

  std::optional<int> client = {};  // In place.

  // Either takes the place of the program's own input.
  Payload input_bytes = {};
  os::SharedFd input_pipe = {};
};

// What a worker gets. It shares all that may be large, and outlives the request.
struct CallInput {
  Payload bytes = {};
  std::shared_ptr<PayloadPort> port = {};  // If the caller takes payloads.
  std::size_t index = 0;
  std::uint64_t payload_size = 0;  // If the bytes are still with the caller.
};

// The request that owns an attached job, as its executor sees it.
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  virtual ~Owner() = default;

  [[nodiscard]] virtual const Caller& caller() const = 0;

  // With an error, the job ends as `not_started`.
  virtual Result<Command> command_for(const lifecycle::Job& /*job*/) { return fail("its request has no command"); }

  [[nodiscard]] virtual CallInput input_for(const lifecycle::Job& /*job*/) const { return {}; }
};

// Root and the daemon's owner are on every allow list.
bool is_allowed(const Identity& user, const PoolSpec& pool);

}  // namespace bulkhead::server
