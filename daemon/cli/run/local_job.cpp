#include "cli/run/local_job.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "cli/client/signals.hpp"
#include "common/model/job.hpp"
#include "common/os/process.hpp"
#include "common/os/procfs.hpp"
#include "common/os/sealed_file.hpp"
#include "common/os/signal.hpp"
#include "common/os/surroundings.hpp"
#include "common/protocol/in_place.hpp"
#include "keeper/spawner/obstacle.hpp"

namespace bulkhead::client {
namespace {

os::Channel channel_on(os::Fd socket) {
  return {std::move(socket), os::Channel::Framing::length_prefixed, in_place::kLongestMessage};
}

Result<std::pair<os::Fd, os::Fd>> make_stream_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return fail_errno("cannot make sockets");
  return std::pair(os::Fd(ends[0]), os::Fd(ends[1]));
}

Result<os::Channel::Message> await_message(os::Channel& channel) {
  while (true) {
    if (auto message = TRY(channel.next())) return std::move(*message);
    pollfd socket{channel.fd(), POLLIN};
    ::poll(&socket, 1, -1);
    if (channel.fill() == os::Channel::Intake::end) return fail("the job's process has ended before it could start");
  }
}

// It returns only if there is nothing to run. The keeper then knows why, or never had the job.
//
// It lets go of no mapping and no received descriptor before the exec, since that would start a thread. While a thread
// is being made, the kernel takes the process for one that shares its folders with another, and ignores a setuid bit.
Result<> wait_and_exec(os::Channel to_parent, const os::SharedFds& stdio, const JobControl& control) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // It has a copy of the connection, whose end the daemon must see.
  const rlimit no_real_time{};
  ::setrlimit(RLIMIT_RTPRIO, &no_real_time);  // The keeper insists on that, and may lack the right to do it.
  auto [ours, keepers] = TRY(make_stream_pair());
  os::Channel to_keeper = channel_on(std::move(ours));
  to_parent.send("", {os::SharedFd::borrowed(to_keeper.fd()), os::SharedFd(std::move(keepers))});
  TRY(to_parent.flush());

  const os::Channel::Message message = TRY(await_message(to_keeper));
  const auto go = in_place::read_as<in_place::Go>(message.body);
  if (!go || message.fds.size() != 1) return {};
  const Payload mapped = TRY(os::map_sealed_file(message.fds.front().get()));
  Words given;
  given.joined = mapped.view();
  Words argv;
  Words own_variables;
  for (std::size_t index = 0; const std::string_view word : given.split())
    (index++ < go->arguments ? argv : own_variables).add(word);
  if (go->mark.front() != '\0') own_variables.add(go->mark.data());
  Words inherited;
  for (char** entry = ::environ; *entry != nullptr; ++entry) inherited.add(*entry);
  const Words env = with_variables(inherited, own_variables);
  const std::vector<char*> arguments = os::exec_array(argv);
  std::vector<char*> variables = os::exec_array(env);

  to_parent.send("");
  TRY(to_parent.flush());
  ::prctl(PR_SET_PDEATHSIG, 0);  // From here on the keeper ends it, with a grace.
  for (int fd = 0; fd < std::ssize(stdio); ++fd) ::dup2(stdio[fd].get(), fd);
  control.enter_group();
  signals::restore();
  ::environ = variables.data();
  ::execvp(arguments.front(), arguments.data());

  spawner::Report report{.error = errno};
  spawner::find_obstacle(arguments.front(), report);
  to_keeper.send(in_place::bytes_of(report));
  return to_keeper.flush();
}

}  // namespace

bool needs_job_in_place() {
  // no_new_privs is all that shows of Landlock, but most jobs that were spawned have it too.
  const bool is_confined = ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0 && std::getenv("BULKHEAD_POOL") == nullptr;
  return is_confined || os::has_terminal();
}

Result<std::unique_ptr<LocalJob>> LocalJob::fork(const os::SharedFds& stdio, const JobControl& control) {
  auto [ours, childs] = TRY(make_stream_pair());
  signals::catch_for_a_child();
  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot make the job's process");
  if (child == 0) {
    ours.reset();
    static_cast<void>(wait_and_exec(channel_on(std::move(childs)), stdio, control));
    ::_exit(exit_status::kCannotRun);
  }
  childs.reset();
  os::Channel from_child = channel_on(std::move(ours));
  os::SharedFds sockets = TRY(await_message(from_child)).fds;
  os::Fd pidfd = os::open_pidfd(child);
  os::Fd to_keeper(sockets.size() == 2 ? ::fcntl(sockets.front().get(), F_DUPFD_CLOEXEC, 0) : -1);
  if (!pidfd || !to_keeper) return fail_errno("cannot hand the job's process to the keeper");
  return std::make_unique<LocalJob>(control, child, std::move(from_child), channel_on(std::move(to_keeper)),
                                    os::SharedFds{sockets.back(), os::SharedFd(std::move(pidfd))});
}

LocalJob::LocalJob(const JobControl& control, pid_t child, os::Channel from_child, os::Channel to_keeper,
                   os::SharedFds for_keeper)
    : control_(control),
      child_(child),
      from_child_(std::move(from_child)),
      to_keeper_(std::move(to_keeper)),
      for_keeper_(std::move(for_keeper)) {}

// One that has begun is the keeper's to end.
LocalJob::~LocalJob() {
  if (!is_alive()) return;
  if (!has_begun_) ::kill(child_, SIGKILL);
  control_.take_back(child_);
  ::waitpid(child_, nullptr, has_begun_ ? WNOHANG : 0);
}

// What the keeper sends is for the child, so only its hang-up is watched for.
void LocalJob::prepare(std::vector<pollfd>& fds) const {
  fds.push_back({from_child_ ? from_child_->fd() : -1, POLLIN});
  fds.push_back({is_alive() && !has_lost_keeper_ ? to_keeper_.fd() : -1, 0});
}

void LocalJob::on_ready(std::span<const pollfd, kPolled> fds) {
  if (fds[0].revents != 0) {
    has_begun_ = from_child_->fill() == os::Channel::Intake::data;
    from_child_.reset();
  }
  if (fds[1].revents == 0) return;
  // Nobody would hold it to its timeout. A job that was spawned dies with its keeper too.
  has_lost_keeper_ = true;
  ::kill(child_, SIGKILL);
}

void LocalJob::deliver(int signal) {
  if (!is_alive()) {
    if (os::ends_a_program(signal))
      tell_keeper(in_place::bytes_of(in_place::News{in_place::News::Kind::interrupted, signal}));
    return;
  }
  const std::optional<pid_t> sender = signals::sender_of(signal);
  if (leads_group() && sender != child_) {
    ::kill(signal == SIGUSR1 || signal == SIGUSR2 ? child_ : -child_, signal);
  } else if (!sender && signal == SIGHUP && ::getsid(0) == ::getpid()) {
    ::kill(0,
           signal);  // A terminal signals its whole foreground group, but tells only a session's leader of a hang-up.
  } else if ((sender && sender != child_ && sender != ::getpid()) || !has_begun_) {
    ::kill(child_, signal);
  }
}

// The bare command would have led ours, and got its signals.
bool LocalJob::leads_group() const { return ::getpgid(child_) == child_ && ::getpgrp() == ::getpid(); }

std::optional<int> LocalJob::follow() {
  int status = 0;
  if (!is_alive() || ::waitpid(child_, &status, WNOHANG | WUNTRACED) != child_) return std::nullopt;
  if (!WIFSTOPPED(status)) {
    status_ = status;
    control_.take_back(child_);
    return std::nullopt;
  }
  const int signal = WSTOPSIG(status);
  // `fg` of a job that runs gives us the terminal without a word.
  if ((signal == SIGTTIN || signal == SIGTTOU) && control_.makes_group() && control_.is_in_foreground()) {
    resume();
    return std::nullopt;
  }
  // Without a terminal no shell waits to see it, and whoever has stopped the job will continue only the job.
  return signal != SIGSTOP || control_.has_terminal() ? std::optional(signal) : std::nullopt;
}

void LocalJob::report_end() { tell_keeper(in_place::bytes_of(in_place::News{in_place::News::Kind::exited, *status_})); }

void LocalJob::resume() const {
  control_.hand_over(child_);
  siginfo_t change{};
  ::waitid(P_PID, child_, &change, WCONTINUED | WNOHANG);
  if (change.si_pid == 0) ::kill(leads_group() ? -child_ : child_, SIGCONT);
}

void LocalJob::tell_keeper(std::string_view message) {
  to_keeper_.send(message);
  static_cast<void>(to_keeper_.flush());  // A keeper that is gone has no use for it.
}

}  // namespace bulkhead::client
