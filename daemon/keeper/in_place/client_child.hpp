#pragma once

#include "common/event/link.hpp"
#include "common/os/procfs.hpp"
#include "common/protocol/in_place.hpp"
#include "common/protocol/keeper_state.hpp"
#include "keeper/spawner/plan.hpp"

namespace bulkhead::keeper {

// A first process that is its client's child and not ours. The client tells how it ended, and may lie about that as the
// process itself could. Whether the job has ended is still the cgroup's to say.
class ClientChild {
 public:
  // None may destroy the ClientChild.
  struct Callbacks {
    std::function<void(const spawner::Report&)> on_failed_exec;
    std::function<void(const in_place::News&)> on_news;
    os::Task on_hangup;
    os::Task on_death;
  };

  ClientChild(event::Loop& loop, os::SharedFd socket, os::SharedFd pidfd, const os::ProcessStatus& process,
              Callbacks callbacks);

  void let_go(const in_place::Go& go, os::SharedFd words);

  // A client that has stopped with its child cannot tell us of its end.
  void wake_client() const;

  [[nodiscard]] bool has_died() const { return !death_watch_; }
  [[nodiscard]] pid_t session() const { return session_; }
  [[nodiscard]] saved::Guest save() const { return {{link_.channel().fd()}, {pidfd_.get()}, session_, client_}; }

 private:
  void listen();

  os::SharedFd pidfd_;
  pid_t session_;
  pid_t client_;
  Callbacks callbacks_;
  event::Link link_;
  std::unique_ptr<event::Watch> death_watch_;
};

}  // namespace bulkhead::keeper
