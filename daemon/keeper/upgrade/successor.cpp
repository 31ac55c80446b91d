#include "keeper/upgrade/successor.hpp"

#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/protocol/strict.hpp"
#include "common/systemd/log.hpp"
#include "keeper/launch/spawner.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kPatienceForACheck = 20s;
constexpr std::string_view kConsent = "this program can take over\n";
constexpr std::size_t kLongestAnswer = 1024;

template <class T>
void set_inherited(const T& part, bool inherited) {
  if constexpr (std::is_same_v<T, saved::Descriptor>) {
    ::fcntl(part.number, F_SETFD, inherited ? 0 : FD_CLOEXEC);
  } else if constexpr (kIsOptional<T>) {
    if (part) set_inherited(*part, inherited);
  } else if constexpr (kIsVector<T>) {
    for (const auto& element : part) set_inherited(element, inherited);
  } else if constexpr (Record<T>) {
    for_each_field(part, [&](std::string_view, const auto& member) { set_inherited(member, inherited); });
  }
}

// It is reaped like any orphan.
Result<pid_t> spawn_check(int program, const std::string& name, int state, int output) {
  const Words words{name, "--check-state"};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, state, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  const std::string path = text("/proc/{}/fd/{}", ::getpid(), program);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, path.c_str(), &actions, nullptr, os::exec_array(words).data(), ::environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail("cannot run it: {}", describe_errno(error));
  return pid;
}

}  // namespace

std::optional<Successor::FileIdentity> Successor::FileIdentity::of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino, status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
}

Successor::Successor(event::Loop& loop, Words command)
    : loop_(loop), command_(std::move(command)), path_(command_.split().front()), patience_(loop, [this] {
        end_check(fail("it has not answered within {}", format_duration(kPatienceForACheck)));
      }) {}

bool Successor::is_new() const {
  const auto installed = FileIdentity::of(path_);
  const auto running = FileIdentity::of("/proc/self/exe");
  return installed && running && installed != running && installed != tried_;
}

void Successor::check(const saved::Keeper& state, std::function<void(Result<>)> done) {
  done_ = std::move(done);
  tried_ = FileIdentity::of(path_);
  if (const auto started = start_check(state); !started) loop_.later([this, started] { end_check(started); });
}

Result<> Successor::start_check(const saved::Keeper& state) {
  program_ = TRY(os::open_file(path_, O_PATH));
  const os::Fd input = TRY(os::memory_file(packed::pack(state)));
  os::Pipe pipe = TRY(os::make_pipe());
  const pid_t pid = TRY(spawn_check(program_.get(), path_, input.get(), pipe.write_end.get()));
  auto watch =
      std::make_unique<event::Watch>(loop_, pipe.read_end.get(), EPOLLIN, [this](std::uint32_t) { read_verdict(); });
  check_.emplace(
      Check{os::Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))), std::move(pipe.read_end), std::move(watch)});
  patience_.set_after(kPatienceForACheck);
  return {};
}

void Successor::read_verdict() {
  std::array<char, kLongestAnswer> bytes{};
  const ssize_t count = ::read(check_->output.get(), bytes.data(), bytes.size());
  if (count > 0) check_->said.append(bytes.data(), count);
  if (count > 0 && check_->said.size() < kLongestAnswer) return;
  if (check_->said.ends_with(kConsent)) return end_check({});
  end_check(fail("it does not take over: {}", check_->said.empty() ? "it ended without a word" : trim(check_->said)));
}

void Successor::end_check(Result<> verdict) {
  if (check_ && !verdict) ::syscall(SYS_pidfd_send_signal, check_->process.get(), SIGKILL, nullptr, 0);
  check_.reset();
  patience_.cancel();
  if (!verdict) program_.reset();
  done_(std::move(verdict));
}

Error Successor::become(const saved::Keeper& state) {
  const os::Fd program = std::move(program_);
  const auto file = os::memory_file(packed::pack(state));
  if (!file) return file.error();
  Words command = command_;
  command.add(text("--resume={}", file->get()));
  sd::log(sd::Level::info,
          text("becoming the keeper that is now installed, with {}", count_of(state.jobs.size(), "job")));
  sd::flush_log();

  set_inherited(saved::Descriptor{file->get()}, true);
  set_inherited(state, true);
  ::fexecve(program.get(), os::exec_array(command).data(), ::environ);
  Error error = fail_errno("cannot run it").value();
  set_inherited(state, false);
  return error;
}

Result<saved::Keeper> read_state(int fd) {
  auto state = packed::unpack_strictly<saved::Keeper>(TRY(os::read_all(fd, SIZE_MAX)));
  if (!state) return fail("cannot read the running keeper's state: {}", state.error().message);
  return state;
}

// It tries all that could fail in a start with --resume.
Result<> answer_check() {
  TRY(read_state(STDIN_FILENO));
  TRY(isolation::Spawner::Parts::open_program());
  return os::write_all(STDOUT_FILENO, kConsent);
}

}  // namespace bulkhead::keeper
