#pragma once

#include <map>

#include "bulkheadd/keeper_link/keeper_outbox.hpp"

namespace bulkhead::server {

// The daemon's connection to its keeper, which it makes again whenever it breaks. It is the watchdog of a keeper that
// systemd does not run.
class KeeperLink {
 public:
  struct Callbacks {
    os::Task on_welcome;  // Configure the keeper, then call `go_on`.
    std::function<void(keeper::Ended)> on_ended;
    std::function<void(JobId)> on_returned;
    std::function<void(keeper::Lingering)> on_lingering;
    std::function<void(const keeper::Withdrawn&)> on_withdrawn;
    std::function<void(IsolationReport)> on_enforced;
    os::Task on_leaving;
    os::Task on_lost;
    std::function<void(const Error&)> on_failure;  // No keeper could be started. It is tried again all the same.
  };

  // Unless the keeper is `external`, one is started whenever none answers.
  KeeperLink(event::Loop& loop, std::string state_dir, bool external);

  void start(Callbacks callbacks);

  // Until `go_on`, results that arrive are added to it.
  [[nodiscard]] const keeper::Welcome& welcome() const { return welcome_; }
  keeper::Welcome go_on();

  [[nodiscard]] bool is_connected() const { return welcomed_; }
  [[nodiscard]] bool is_external() const { return external_; }

  // It has left a question unanswered for a second or more.
  [[nodiscard]] bool is_silent() const { return silent_seconds_ > 0; }

  // Runs `done` when it is known whether the keeper is silent, which takes a second at most.
  void check(os::Task done);

  // Without a keeper these send nothing, and answer at once with a failure or with nothing.
  // All that concerns one job reaches the keeper in the order of the calls. A launch that it refuses ends as
  // `not_started`. A signal waits for the next welcome, since unlike a launch or a stop nobody would send it again.
  void send(keeper::KeeperRequest order, os::SharedFds fds = {});
  void configure(Layout layout, std::function<void(Result<IsolationReport>)> done);
  void measure(bool all, std::function<void(keeper::Measured)> done);
  void acknowledge(JobId id) { outbox_.acknowledge(id); }

  // Finds the job that a process belongs to. The question outlasts a break in the link, as in the keeper's upgrade. It
  // is answered with no job once nothing listens on the keeper's socket, since a keeper's jobs are lost with it.
  void identify(pid_t pid, std::function<void(std::optional<JobId>)> done);

  // Runs `task` when the keeper is sure to get all that was sent so far, or the link is gone.
  void after_flush(os::Task task) { outbox_.after_flush(std::move(task)); }

  // Has the keeper become the installed program. The link drops and a new welcome follows, also if that fails; it is
  // then not `outdated` until another program is installed.
  void renew();

  // Launches a process that serves this daemon and dies with it. It is never called back before this returns.
  JobId launch_helper(keeper::Launch order, os::SharedFds fds, std::function<void(const keeper::Ended&)> on_end);

  // Has the keeper end everything, and runs `done` when it is gone. One that is being renewed is told when it is back.
  void shut_down(os::Task done);

 private:
  template <class Answer>
  using Askers = std::map<keeper::RequestId, std::function<void(Answer)>>;

  struct Question {
    pid_t pid = 0;
    std::function<void(std::optional<JobId>)> done;

    void operator()(std::optional<JobId> job) const { done(job); }
  };

  [[nodiscard]] bool owes_an_answer() const { return !identifying_.empty() || !unasked_.empty(); }
  [[nodiscard]] bool is_reachable() const { return welcomed_ && link_; }
  void connect();
  void reap();
  void read_reports();
  void take_report(keeper::Report& report, keeper::RequestId request);
  void welcome_if_whole();
  void refuse_keeper(pid_t pid);
  void ask_again();
  void take_refusal(keeper::RequestId request, const std::string& cause);
  void take_result(keeper::Ended ended);
  void on_close();
  void lose();
  void on_silence();
  void end_silence();

  event::Loop& loop_;
  std::string state_dir_;
  bool external_;
  Callbacks callbacks_;
  std::unique_ptr<event::Link> link_;
  KeeperOutbox outbox_;
  keeper::Welcome welcome_;
  pid_t keeper_pid_ = 0;      // Known before the welcome.
  bool is_absent_ = false;    // The last try to connect found no keeper to work with.
  bool is_renewing_ = false;  // From `renew` until the next welcome, or until the keeper is found absent.
  bool welcomed_ = false;
  bool going_ = false;
  os::Task on_gone_;

  pid_t child_ = 0;
  event::SignalWatch child_watch_;
  event::Timer reconnect_timer_;
  Duration reconnect_delay_{};

  event::Timer silence_timer_;
  Instant heard_at_;             // Or when it was asked, if it owed no answer before that.
  unsigned silent_seconds_ = 0;  // Counted one by one, so that a time in which this daemon was stopped too counts once.
  std::vector<os::Task> checks_;

  Askers<Result<IsolationReport>> configuring_;
  std::map<keeper::RequestId, Question> identifying_;
  std::vector<Question> unasked_;                     // They wait for the next welcome.
  std::map<JobId, std::vector<int>> unsent_signals_;  // Likewise. Each is there once, where it was last sent.
  Askers<keeper::Measured> measuring_;
  std::map<JobId, std::function<void(const keeper::Ended&)>> helpers_;
  JobId last_helper_;
};

}  // namespace bulkhead::server
