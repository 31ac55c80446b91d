#pragma once

#include "protocol/views.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

// Runs `on_alert`. It has a cgroup of its own and takes no slot, so a stuck pool cannot hold up its own alert.
class Hook {
 public:
  Hook(Engine& engine, Users& users)
      : engine_(engine), users_(users), retry_timer_(engine.context().loop, [this] { start_waiting(); }) {}

  void run(const api::Alert& alert);

 private:
  void start_waiting();
  void on_end(const keeper::Ended& ended);

  Engine& engine_;
  Users& users_;
  User owner_;
  std::deque<std::string> waiting_;
  unsigned running_ = 0;
  event::Timer retry_timer_;
};

}  // namespace bulkhead::server
