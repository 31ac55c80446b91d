#pragma once

#include "bulkheadd/keeper_link/keeper_link.hpp"
#include "bulkheadd/rpc/users.hpp"
#include "common/protocol/views.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::server {

// Runs `on_alert`. It has a cgroup of its own and takes no slot, so a stuck pool cannot hold up its own alert.
class Hook {
 public:
  // A reload changes `command` in place.
  Hook(event::Loop& loop, KeeperLink& keeper, const policy::Pools& pools, Users& users, const Words& command,
       std::string socket)
      : keeper_(keeper),
        pools_(pools),
        users_(users),
        command_(command),
        socket_(std::move(socket)),
        retry_timer_(loop, [this] { start_waiting(); }) {}

  void run(const api::Alert& alert);

 private:
  void start_waiting();
  void on_end(const keeper::Ended& ended);

  KeeperLink& keeper_;
  const policy::Pools& pools_;
  Users& users_;
  const Words& command_;
  std::string socket_;
  User owner_;
  std::deque<std::string> waiting_;
  unsigned running_ = 0;
  event::Timer retry_timer_;
};

}  // namespace bulkhead::server
