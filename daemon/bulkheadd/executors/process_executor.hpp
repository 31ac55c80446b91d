#pragma once

#include "bulkheadd/dispatch/inbox.hpp"
#include "bulkheadd/dispatch/owner.hpp"
#include "bulkheadd/keeper_link/keeper_link.hpp"
#include "common/model/config.hpp"
#include "core/lifecycle/effects.hpp"

namespace bulkhead::server {

// The jobs that a keeper has, by their notes.
std::map<JobId, lifecycle::KeptJob> kept_jobs(const keeper::Welcome& welcome);

// Runs attempts as processes of the keeper.
class ProcessExecutor {
 public:
  struct Places {
    std::string state_dir;
    std::string socket;
  };

  // A reload changes `history` in place.
  ProcessExecutor(event::Loop& loop, KeeperLink& keeper, Inbox& inbox, Places places, const HistorySpec& history)
      : loop_(loop), keeper_(keeper), inbox_(inbox), places_(std::move(places)), history_(history) {}

  void launch(const lifecycle::Launch& launch, const PoolSpec& pool, Command command);

  // A stop or a signal, which never passes its job's launch.
  void send(JobId job, keeper::KeeperRequest request);

  void take_result(keeper::Ended ended);

  // Tells the lifecycle all that a keeper that has just been configured has.
  void go_on(bool takes_launches);

 private:
  // A launch whose arguments or environment are put together on another thread.
  struct Preparation {
    std::uint64_t serial = 0;
    os::SharedFds fds;
    std::vector<keeper::KeeperRequest> behind = {};
  };

  void send_prepared(JobId job, Result<keeper::Launch> launch, Preparation preparation);

  event::Loop& loop_;
  KeeperLink& keeper_;
  Inbox& inbox_;
  Places places_;
  const HistorySpec& history_;
  std::map<JobId, Preparation> preparing_;
  std::uint64_t last_serial_ = 0;
  os::Background thread_{"commands"};
};

}  // namespace bulkhead::server
