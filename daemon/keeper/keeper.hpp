#pragma once

#include "event/link.hpp"
#include "keeper/cgroup_manager.hpp"
#include "keeper/handover.hpp"
#include "keeper/jobs.hpp"
#include "os/process.hpp"

namespace bulkhead::keeper {

// Serves one daemon at a time, and holds each job's result until a daemon has acknowledged it.
class Keeper {
 public:
  struct Parts {
    std::string state_dir;
    bool spawned = false;  // By a daemon, not by systemd. It then exits when it has neither daemon nor jobs.
    std::string program;
    os::Fd listener;
    isolation::Tree tree;
    isolation::Launcher launcher;
    Handover handover;
  };

  enum class Exit { stop, renew };

  explicit Keeper(Parts parts);

  // Leaves the handover behind, and the cgroups too if it is to be renewed.
  Result<Exit> run();

 private:
  void accept();
  void read_orders();
  void lose_daemon();
  void send(const Report& report);
  void on_ended(Ended ended, bool tethered);
  void on_caught_up(isolation::Tree::Applied applied);
  void leave(Exit exit);
  void quit_if_done();

  void obey(const Configure& order);
  void obey(const Signal& order) { jobs_.signal(order.id, order.signal); }
  void obey(const Stop& order) { jobs_.stop(order.id, order.ending, order.at_once); }
  void obey(const Acknowledge& order);
  void obey(const Identify& order) { send(Identified{jobs_.job_of(order.pid)}); }
  void obey(const Measure& order);
  void obey(const Shutdown& /*order*/) { leave(Exit::stop); }
  void obey(const Renew& /*order*/) { leave(Exit::renew); }

  // Wraps a reply that is ready only later, so that it never reaches a daemon that did not ask.
  std::function<void(const Report&)> reply_later();

  event::Loop loop_;
  std::string state_dir_;
  bool spawned_;
  std::string program_;
  Lineage lineage_;
  CpuSet avoided_cpus_;
  std::map<JobId, Ended> results_;
  Jobs jobs_;
  CgroupManager cgroups_;
  os::Pinning pinning_;

  os::Fd listener_;
  event::Watch listener_watch_;
  std::unique_ptr<event::Link> daemon_;
  std::uint64_t daemons_served_ = 0;
  Duration longest_grace_{};
  std::optional<Exit> exit_;
  event::Timer first_daemon_timer_;
  event::SignalWatch on_terminate_;
  event::SignalWatch on_interrupt_;
};

}  // namespace bulkhead::keeper
