#pragma once

#include "server/jobs/engine.hpp"
#include "wire/views.hpp"

namespace bulkhead::server {

// Runs `on_alert`. It has a cgroup of its own and takes no slot, so a stuck pool cannot hold up its own alert.
class Hook {
 public:
  explicit Hook(Engine& engine) : engine_(engine), retry_timer_(engine.context().loop, [this] { start_waiting(); }) {}

  void run(const api::Alert& alert);

 private:
  void start_waiting();

  Engine& engine_;
  std::deque<std::string> waiting_;
  unsigned running_ = 0;
  sd::Timer retry_timer_;
};

}  // namespace bulkhead::server
