// One run of the daemon: the real lifecycle, with its effects carried out on the simulated disk and keeper.
#pragma once

#include "core/alerts/board.hpp"
#include "core/lifecycle/lifecycle.hpp"
#include "disk.hpp"
#include "keeper.hpp"
#include "order.hpp"

namespace bulkhead::simulation {

// A job's command is the number of its work.
inline WorkId work_of(const JobRecord& record) { return std::stoul(record.command); }

class Daemon : public std::enable_shared_from_this<Daemon> {
 public:
  struct Surroundings {
    Timeline& time;
    Disk& disk;
    Keeper& keeper;
    std::map<JobId, SavedLease>& leases;
    lifecycle::IdSource& ids;
    Tally& tally;
    const bool& is_calm;
    std::function<void(const lifecycle::ForRequest&)> on_reply;

    // Asked before every effect. If it says yes, the daemon is dead and must be dropped.
    std::function<bool()> crashes_now;
  };

  Daemon(const Surroundings& surroundings, std::uint64_t boot);

  // `known` has all pools that there ever were.
  void start(lifecycle::Configure configuration, const std::map<std::string, PoolSpec>& known);

  // The link to the keeper has been cut, and is made again in a while.
  void lose_keeper();

  // As the real one, it carries out the effects only after the present callback.
  void tell(lifecycle::Event event);
  void shut_down();

  [[nodiscard]] const lifecycle::Lifecycle& lifecycle() const { return lifecycle_; }

  // Runs a round, if anything has been told.
  void after_callback();

 private:
  Task while_alive(Task task);
  Keeper::Welcome connect_keeper();
  void carry_out(lifecycle::StoreEffect& effect);
  void carry_out(const lifecycle::ExecutorEffect& effect);
  void carry_out(const lifecycle::Notice& notice);
  void sync(lifecycle::RequestId request);
  void check_alerts();
  void check_pools();
  void check_items_ahead();
  void schedule();

  const Surroundings& around_;
  lifecycle::Lifecycle lifecycle_;
  alerts::Board board_{lifecycle_.pools()};
  OrderCheck order_{lifecycle_.jobs(), around_.tally};
  std::set<std::pair<std::string, AlertKind>> alerts_;
  std::set<lifecycle::RequestId> flushing_;
  Instant wakes_at_ = kNever;
  std::set<JobId> recalled_;
  bool has_news_ = false;
  bool will_resume_ = false;
  bool is_stopping_ = false;
};

}  // namespace bulkhead::simulation
