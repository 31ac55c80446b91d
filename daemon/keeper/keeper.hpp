#pragma once

#include "common/event/link.hpp"
#include "common/os/process.hpp"
#include "keeper/cgroup_manager.hpp"
#include "keeper/jobs.hpp"
#include "keeper/upgrade/handover.hpp"
#include "keeper/upgrade/successor.hpp"
#include "keeper/watchdogs.hpp"

namespace bulkhead::keeper {

// Serves one daemon at a time, and holds each job's result until a daemon has acknowledged it.
class Keeper {
 public:
  struct Parts {
    std::string state_dir;
    bool spawned = false;  // By a daemon, not by systemd. It then exits when it has neither daemon nor jobs.
    Words command;
    os::Fd lock;
    os::Fd listener;
    isolation::Tree tree;
    isolation::Spawner::Parts spawner;
  };

  explicit Keeper(Parts parts);

  // One of these two comes before `run`.
  Result<> take_handover();
  void resume(const saved::Keeper& state);

  // Removes the cgroups at the end, and leaves the handover behind.
  void run();

 private:
  enum class Stage {
    serving,
    checking,  // The installed program is asked whether it can take over.
    settling,  // It can, and will once the daemon is gone and all that it sent is carried out.
    stopping,
  };

  void accept();
  void welcome();
  void read_requests();
  void drop_daemon();
  void lose_daemon();
  void await_daemon();
  void send(Report report, RequestId answers = 0, os::SharedFds files = {});
  void on_ended(Jobs::End end);
  void on_caught_up(isolation::Tree::Applied applied);
  void reserve_handover();
  void stop();
  void quit_if_done();

  void obey(Configure& order, const os::SharedFds& fds);
  void obey(Launch& order, const os::SharedFds& fds);
  void obey(Signal& order, const os::SharedFds& /*fds*/) { jobs_.command(order); }
  void obey(Stop& order, const os::SharedFds& /*fds*/) { jobs_.command(order); }
  void obey(Recall& order, const os::SharedFds& fds);
  void obey(Acknowledge& order, const os::SharedFds& fds);
  void obey(Identify& order, const os::SharedFds& /*fds*/) { send(Identified{jobs_.job_of(order.pid)}, heard_); }
  void obey(Measure& order, const os::SharedFds& fds);
  void obey(Shutdown& /*order*/, const os::SharedFds& /*fds*/) { stop(); }
  void obey(Renew& order, const os::SharedFds& fds);
  void obey(SetWatchdog& order, const os::SharedFds& /*fds*/) { watchdogs_.set(order); }

  // Wraps the answer to the present request, so that it never reaches a daemon that did not ask.
  std::function<void(Report)> answer_later();

  void on_checked(const Result<>& verdict);
  void renew_when_settled();
  void stay(const Error& error);
  std::pair<saved::Keeper, std::vector<OutputReader::Pause>> save();

  event::Loop loop_;
  std::string state_dir_;
  bool spawned_;
  os::Fd lock_;
  Stage stage_ = Stage::serving;
  Lineage lineage_;
  CpuSet avoided_cpus_;  // As the process was started.
  Results results_;
  HandoverFile handover_file_;
  Jobs jobs_;
  Watchdogs watchdogs_;
  CgroupManager cgroups_;
  os::Pinning pinning_;
  Successor successor_;

  os::Fd listener_;
  event::Watch listener_watch_;
  std::unique_ptr<event::Link> daemon_;
  std::uint64_t daemons_served_ = 0;
  RequestId heard_ = 0;
  Duration longest_grace_{};
  event::Timer daemon_timer_;  // Runs while a daemon is about to come.
  event::Timer settle_timer_;
  event::SignalWatch on_terminate_;
  event::SignalWatch on_interrupt_;
};

}  // namespace bulkhead::keeper
