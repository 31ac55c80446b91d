#include <unistd.h>

#include <csignal>

#include "client/attached_client.hpp"
#include "client/commands.hpp"
#include "client/local_job.hpp"
#include "client/pipeline.hpp"
#include "client/replay.hpp"
#include "client/request.hpp"
#include "client/signals.hpp"
#include "os/file.hpp"
#include "os/surroundings.hpp"

namespace bulkhead::client {
namespace {

os::SharedFds own_stdio() {
  return {os::SharedFd::borrowed(STDIN_FILENO), os::SharedFd::borrowed(STDOUT_FILENO),
          os::SharedFd::borrowed(STDERR_FILENO)};
}

// By then most jobs have ended, or at least started, and need no help.
constexpr Duration kPipelinePatience = 100ms;

// So that the other end of a pipe sees it when the job closes its own. Stderr stays for our messages.
void let_go_of_descriptors() {
  for (const int fd : os::inherited_fds()) ::close(fd);
  const auto nothing = os::open_dev_null();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
    if (nothing && ::isatty(fd) == 0) ::dup2(nothing->get(), fd);
  }
}

// The job is this process's child, or gets its descriptors. Either way its data passes through neither the client nor
// the daemon, unless the daemon asks for a replay.
class Runner : public AttachedClient {
 public:
  Runner(Connection connection, api::Run::In request)
      : AttachedClient(std::move(connection), *request.token), request_(std::move(request)) {}

  // What the job has written is passed on even after an error of ours.
  Result<int> run() {
    Result<int> status = attend();
    if (status || !replay_) return status;
    if (const auto finished = replay_->finish(); !finished) complain(finished.error().message);
    return status;
  }

 private:
  void send_request(std::optional<WallTime> first_sent) override {
    if (first_sent) request_.mark_as_resent(*first_sent);
    os::SharedFds fds = replay_ || local_ || request_.in_place ? os::SharedFds() : own_stdio();
    fds.insert(fds.end(), folder_.begin(), folder_.end());
    ask<api::Run>(request_, std::move(fds));
    if (input_pipe_ || output_pipe_) join_at_ = clock_now() + kPipelinePatience;
  }

  Result<std::optional<int>> on_reply(const protocol::Reply& reply) override {
    const api::Run::Out out = TRY(Connection::decode<api::Run>(reply));
    if (out.job) return conclude(*out.job);
    if (out.spool && !replay_) replay_.emplace();
    if (replay_ && replay_->obstacle()) {
      replay_->add_remark("there is no further attempt and no fallback: " + *replay_->obstacle());
      tell<api::Attach>({token()});
    } else if (out.in_place) {
      local_.reset();
      local_ = TRY(LocalJob::fork(replay_ ? TRY(replay_->begin_attempt()) : os::SharedFds()));
      tell<api::Attach>({token()}, local_->take_fds_for_keeper());
    } else {
      tell<api::Attach>({token()}, replay_ ? TRY(replay_->begin_attempt()) : own_stdio());
    }
    return std::nullopt;
  }

  Result<std::optional<int>> conclude(const api::Job& job) {
    const bool was_killed = job.signal && job.signal == interruption();
    // The signal that has ended the job also ends the wait for a reader that held it up.
    if (was_killed && replay_ && replay_->is_held_up()) {
      replay_.reset();
      return cut_short_by(*job.signal);
    }
    if (replay_) TRY(replay_->finish());
    // Interrupted before it had started, it ends as the command would have.
    if (interruption() && job.outcome == Outcome::cancelled) return signals::status_for(*interruption());
    explain_status(job);
    return was_killed ? signals::status_for(*job.signal) : job.exit_code.value_or(exit_status::kOwnError);
  }

  Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) override {
    if (replay_) replay_->prepare(fds);
    if (local_) local_->prepare(fds);
    if (join_at_ == kNever) return std::nullopt;
    if (const Instant now = clock_now(); now < join_at_) return join_at_ - now;
    join_at_ = kNever;
    tell<api::Join>(
        {token(), input_pipe_ ? pipes_upstream_of(*input_pipe_) : std::vector<std::uint64_t>(), output_pipe_});
    return std::nullopt;
  }

  Result<> on_ready(std::span<const pollfd> fds) override {
    if (replay_) TRY(replay_->on_ready(fds.first(fds.size() - (local_ ? LocalJob::kPolled : 0))));
    if (!local_) return {};
    const bool had_begun = local_->has_begun();
    local_->on_ready(fds.last<LocalJob::kPolled>());
    if (local_->has_begun() && !had_begun && !replay_) let_go_of_descriptors();
    return {};
  }

  bool deliver_in_place(int signal) override {
    if (!local_) return signal == SIGCHLD;
    if (signal != SIGCHLD) {
      local_->deliver(signal);
      return local_->is_alive();
    }
    if (const auto stop = local_->follow()) {
      suspend(*stop);
      local_->resume();
    }
    return true;
  }

  api::Run::In request_;
  os::SharedFds folder_ = working_folder();
  std::optional<Replay> replay_;
  std::unique_ptr<LocalJob> local_;
  std::optional<std::uint64_t> input_pipe_ = pipe_at(STDIN_FILENO);
  std::optional<std::uint64_t> output_pipe_ = pipe_at(STDOUT_FILENO);
  Instant join_at_ = kNever;
};

}  // namespace

Result<int> run(const Invocation& invocation) {
  auto connection = invocation.connect();  // First, so that the daemon gets ready for us meanwhile.
  api::Run::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty() && working_folder().empty()) return fail_errno("cannot find the working folder");
  request.attach = true;
  request.in_place = needs_job_in_place();
  if (!request.in_place) request.namespaces = os::name_own_namespaces();
  request.deadline = TRY(invocation.limit("deadline"));
  if (connection && request.deadline) connection->give_up_at(clock_now() + *request.deadline);
  return Runner(TRY(std::move(connection)), std::move(request)).run();
}

}  // namespace bulkhead::client
