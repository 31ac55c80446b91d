#include "cli/run/run.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "cli/client/attached_client.hpp"
#include "cli/client/pipeline.hpp"
#include "cli/client/request.hpp"
#include "cli/client/signals.hpp"
#include "cli/run/further_fds.hpp"
#include "cli/run/jobserver.hpp"
#include "cli/run/local_job.hpp"
#include "cli/run/replay.hpp"
#include "common/os/signal.hpp"
#include "common/os/surroundings.hpp"

namespace bulkhead::client {
namespace {

os::SharedFds own_stdio() {
  return {os::SharedFd::borrowed(STDIN_FILENO), os::SharedFd::borrowed(STDOUT_FILENO),
          os::SharedFd::borrowed(STDERR_FILENO)};
}

int status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? exit_status::kSignalBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

// The job is this process's child, or gets its descriptors. Either way its data passes through neither the client nor
// the daemon, unless the daemon asks for a replay.
class Runner : public AttachedClient {
 public:
  Runner(Connection connection, api::Run::In request)
      : AttachedClient(std::move(connection), *request.token), request_(std::move(request)) {
    request_.in_place = request_.in_place || request_.jobserver || !further_.empty() || needs_job_in_place();
    if (!request_.in_place) request_.namespaces = os::name_own_namespaces();
  }

  // What the job has written is passed on even after an error of ours.
  Result<int> run() {
    Result<int> status = attend();
    if (!status && !replay_ && local_ && local_->has_begun() && local_->status()) {
      complain("the job has ended, and its record may be missing: the daemon is away");
      return status_of(*local_->status());
    }
    if (status || !replay_) return status;
    if (const auto finished = replay_->finish(); !finished) complain(finished.error().message);
    return status;
  }

 private:
  void send_request(std::optional<WallTime> first_sent) override {
    if (first_sent) request_.mark_as_resent(*first_sent);
    if (jobserver_) jobserver_->lose_daemon();
    os::SharedFds fds = replay_ || local_ || request_.in_place ? os::SharedFds() : own_stdio();
    fds.insert(fds.end(), folder_.begin(), folder_.end());
    ask<api::Run>(request_, std::move(fds));
    pipes_.restart();
  }

  Result<std::optional<int>> on_reply(const protocol::Reply& reply) override {
    const api::Run::Out out = TRY(Connection::decode<api::Run>(reply));
    if (out.job) return conclude(*out.job);
    if (out.jobserver) {
      if (jobserver_) jobserver_->obey(*out.jobserver);
      return std::nullopt;
    }
    if (out.spool && !replay_) replay_.emplace();
    std::optional<std::string> obstacle = replay_ ? replay_->obstacle() : std::nullopt;
    if (!obstacle && replay_ && local_ && local_->has_begun()) obstacle = further_.rewind();
    if (obstacle) replay_->add_remark("there is no further attempt and no fallback: " + *obstacle);
    if (obstacle || delivered_) {
      tell<api::Attach>({token()});
    } else if (out.in_place) {
      TRY(fork_job());
      tell<api::Attach>({token()}, local_->take_fds_for_keeper());
    } else {
      tell<api::Attach>({token()}, replay_ ? TRY(replay_->begin_attempt()) : own_stdio());
    }
    return std::nullopt;
  }

  void on_remark(const std::string& line) override { complain(line); }

  Result<> fork_job() {
    local_.reset();
    os::SharedFds stdio = replay_ ? TRY(replay_->begin_attempt()) : os::SharedFds();
    // Nobody could answer a prompt that was held back.
    if (replay_ && ::isatty(STDOUT_FILENO) != 0) stdio[STDOUT_FILENO] = os::SharedFd::borrowed(STDOUT_FILENO);
    if (!control_) control_.emplace(!replay_);  // Only in our own group would we see a Ctrl-C that rules out a retry.
    if (request_.jobserver) jobserver_ = TRY(Jobserver::open());
    local_ = TRY(LocalJob::fork(stdio, *control_));
    return {};
  }

  Result<std::optional<int>> conclude(const api::Job& job) {
    const bool was_killed = job.signal && (job.signal == interruption() || job.signal == delivered_);
    // The signal that has ended the job also ends the wait for a reader that held it up.
    if (was_killed && replay_ && replay_->is_held_up()) {
      replay_.reset();
      return cut_short_by(*job.signal);
    }
    if (replay_) TRY(replay_->finish());
    // Interrupted before it had started, it ends as the command would have.
    if (interruption() && job.outcome == Outcome::cancelled) return signals::status_for(*interruption());
    // Cancelled in the moment between its fork and its start.
    if (delivered_ && job.attempts == 0) return signals::status_for(*delivered_);
    if (local_) {
      local_.reset();
      if (job.reason) control_->restore_modes();
      explain_status(job);
      // A shell says so, restores the terminal and breaks off a loop only for a child that a signal has ended.
      if (job.signal && !job.reason) signals::die_of(*job.signal);
      return job.exit_code.value_or(exit_status::kOwnError);
    }
    explain_status(job);
    return was_killed ? signals::status_for(*job.signal) : job.exit_code.value_or(exit_status::kOwnError);
  }

  Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) override {
    if (replay_) replay_->prepare(fds);
    if (local_) local_->prepare(fds);
    if (clock_now() >= pipes_.deadline()) join_pipeline();
    Instant wake_at = pipes_.deadline();
    if (jobserver_) {
      report_tokens();
      jobserver_->prepare(fds);
      wake_at = std::min(wake_at, jobserver_->deadline());
    }
    return wake_at == kNever ? std::nullopt : std::optional<Duration>(std::max(wake_at - clock_now(), 0us));
  }

  void report_tokens() {
    const std::optional<TokenReport> report = jobserver_->take_report();
    if (report && is_connected()) tell<api::Tokens>({*report, token()});
  }

  void join_pipeline() {
    for (const api::Join::In& join : pipes_.look_for_run(token(), further_pipes_)) tell<api::Join>(join);
  }

  Result<> on_ready(std::span<const pollfd> fds) override {
    if (jobserver_) {
      jobserver_->on_ready(fds.last<Jobserver::kPolled>());
      fds = fds.first(fds.size() - Jobserver::kPolled);
    }
    if (replay_) TRY(replay_->on_ready(fds.first(fds.size() - (local_ ? LocalJob::kPolled : 0))));
    if (!local_) return {};
    const bool had_begun = local_->has_begun();
    local_->on_ready(fds.last<LocalJob::kPolled>());
    if (local_->has_begun() && !had_begun && !replay_) further_.close_streams();
    return {};
  }

  [[nodiscard]] bool has_job_in_place() const override { return local_ && local_->is_alive(); }

  bool deliver_in_place(int signal) override {
    if (signal == SIGCHLD) {
      if (has_job_in_place()) follow_job();
      return true;
    }
    if (local_) local_->deliver(signal);
    if (!has_job_in_place()) return false;
    if (!os::ends_a_program(signal)) return true;
    delivered_ = signal;
    tell_interruption(signal);
    return true;
  }

  void follow_job() {
    if (const auto stop = local_->follow()) {
      if (jobserver_) jobserver_->end_offer();
      if (jobserver_) report_tokens();
      suspend(*stop);
      return local_->resume();
    }
    const std::optional<int> status = local_->status();
    if (!status) return;
    // In a group of its own it gets the terminal's signals alone. They must not count against the breaker.
    const int signal = status_of(*status) - exit_status::kSignalBase;
    if (control_->makes_group() && (signal == SIGINT || signal == SIGQUIT)) tell_interruption(signal);
    local_->report_end();
  }

  api::Run::In request_;
  os::SharedFds folder_ = working_folder();
  std::optional<Replay> replay_;
  FurtherFds further_;
  std::vector<std::uint64_t> further_pipes_ = further_.input_pipes();
  std::optional<JobControl> control_;
  std::optional<Jobserver> jobserver_;
  std::unique_ptr<LocalJob> local_;
  std::optional<int> delivered_;  // The last signal that ends most programs, if a job in place has got it.
  PipeSurvey pipes_;
};

}  // namespace

Result<int> run(const Invocation& invocation) {
  auto connection = invocation.connect();  // First, so that the daemon gets ready for us meanwhile.
  api::Run::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty() && working_folder().empty()) return fail_errno("cannot find the working folder");
  request.attach = true;
  request.in_place = invocation.arguments.has("in-place");
  request.jobserver = invocation.arguments.has("jobserver");
  if (request.jobserver && request.slots)
    return fail("--jobserver takes slots as the build needs them; leave out --slots");
  if (request.jobserver) TRY(Jobserver::check_command(invocation.arguments.operands()));
  request.deadline = TRY(invocation.limit("deadline"));
  if (connection && request.deadline) connection->give_up_at(clock_now() + *request.deadline);
  return Runner(TRY(std::move(connection)), std::move(request)).run();
}

}  // namespace bulkhead::client
