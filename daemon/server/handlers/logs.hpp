#pragma once

#include "protocol/api.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

// Serves the output of detached jobs from the files that the keeper writes.
class Logs {
 public:
  explicit Logs(Engine& engine) : engine_(engine) {}

  void serve(const RpcCallPtr& call, const api::Logs::In& request);

 private:
  Engine& engine_;
  os::Background thread_{"logs"};
};

}  // namespace bulkhead::server
