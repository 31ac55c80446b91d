#pragma once

#include "server/jobs/engine.hpp"
#include "wire/api.hpp"

namespace bulkhead::server {

// Serves the output of detached jobs from the files that the keeper writes.
class Logs {
 public:
  explicit Logs(Engine& engine) : engine_(engine) {}

  void serve(const CallPtr& call, const api::Logs::In& request);

 private:
  Engine& engine_;
  os::Background thread_{"logs"};
};

}  // namespace bulkhead::server
