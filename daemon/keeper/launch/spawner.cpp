#include "keeper/launch/spawner.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/bytes.hpp"
#include "base/units.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"
#include "systemd/log.hpp"

namespace bulkhead::isolation {
namespace {

// It doubles with each spawner that is killed over one fork, so that a host on which forks are that slow still forks.
constexpr Duration kFirstPatience = 1s;
constexpr unsigned kMostDeaths = 2;

Result<std::shared_ptr<volatile pid_t>> map_pid(int file) {
  void* page = ::mmap(nullptr, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return fail_errno("cannot share memory with bulkhead-spawner");
  return std::shared_ptr<pid_t>(static_cast<pid_t*>(page), [](pid_t* mapped) { ::munmap(mapped, sizeof(pid_t)); });
}

// Runs between fork and exec. Any of the descriptors may have a number that another is to get.
[[noreturn]] void become_spawner(std::array<int, 4> fds, char* const* argv) {
  for (int& fd : fds) fd = ::fcntl(fd, F_DUPFD_CLOEXEC, spawner::kLastChild + 1);
  const auto [program, requests, reports, last_child] = fds;
  ::dup2(requests, spawner::kRequests);
  ::dup2(reports, spawner::kReports);
  ::dup2(last_child, spawner::kLastChild);
  std::array<char*, 1> no_variables{};
  ::fexecve(program, argv, no_variables.data());
  ::_exit(1);
}

Failure fork_failure(int error) {
  if (error == EAGAIN) return fail("its pool has reached its pids limit, or the host its own");
  return fail("cannot make a process: {}", describe_errno(error));
}

}  // namespace

Result<os::Fd> Spawner::Parts::open_program() {
  return os::open_file(TRY(os::sibling_program("bulkhead-spawner")), O_PATH);
}

Result<Spawner::Parts> Spawner::Parts::create() {
  os::Fd program = TRY(open_program());
  os::Pipe reports = TRY(os::make_pipe());
  os::set_nonblocking(reports.read_end.get());
  return Parts{std::move(program), std::move(reports)};
}

Spawner::Spawner(event::Loop& loop, Parts parts)
    : loop_(loop), parts_(std::move(parts)), patience_timer_(loop, [this] { check_patience(); }) {}

Spawner::~Spawner() {
  if (!process_) return;
  ::kill(process_->pid, SIGKILL);
  ::waitpid(process_->pid, nullptr, 0);
}

Result<> Spawner::start() {
  auto [ours, theirs] = TRY(os::make_packet_pair());
  os::set_nonblocking(ours.get());
  const os::Fd page = TRY(os::memory_file(std::string(sizeof(pid_t), '\0')));
  auto last_child = TRY(map_pid(page.get()));
  const Words name{"bulkhead-spawner"};
  const std::vector<char*> argv = os::exec_array(name);
  // Not posix_spawn, which would leave glibc's own two signals ignored for every job.
  const pid_t pid = ::_Fork();
  if (pid == 0) {
    become_spawner({parts_.program.get(), theirs.get(), parts_.reports.write_end.get(), page.get()}, argv.data());
  }
  if (pid < 0) return fail_errno("cannot start bulkhead-spawner");
  auto watch = std::make_unique<event::Watch>(loop_, ours.get(), EPOLLIN, [this](std::uint32_t) { read_answers(); });
  process_.emplace(Process{pid, std::move(ours), std::move(last_child), std::move(watch)});
  return {};
}

void Spawner::retire() {
  if (!process_) return;
  process_->is_retired = true;
  if (fork_) return;
  ::kill(process_->pid, SIGKILL);  // It is reaped like any orphan.
  process_.reset();
}

Result<> Spawner::fork(Fork fork) {
  fork_.emplace(std::move(fork));
  deaths_ = 0;
  patience_ = kFirstPatience;
  auto asked = ask();
  if (!asked) fork_.reset();
  return asked;
}

Result<> Spawner::ask() {
  if (!process_) TRY(start());
  *process_->last_child = 0;
  const std::array both{fork_->socket.get(), fork_->cgroup.get()};
  const ssize_t sent = os::send_with_fds(process_->requests.get(), "?", std::span(both).first(fork_->cgroup ? 2 : 1));
  // One that has died is replaced when it is reaped.
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) return fail_errno("cannot reach bulkhead-spawner");
  asked_ = clock_now();
  patience_timer_.set_no_later_than(asked_ + patience_);
  return {};
}

// An answer without an error may be that to an earlier fork, whose child was noticed before it came.
void Spawner::read_answers() {
  int error = 0;
  const ssize_t size = ::read(process_->requests.get(), &error, sizeof error);
  if (size == 0) process_->watch.reset();
  if (error != 0 && fork_) return complete(fork_failure(error));
  notice_child();
}

void Spawner::notice_child() {
  const pid_t child = fork_ && process_ ? *process_->last_child : 0;
  if (child != 0) complete(child);
}

void Spawner::complete(Result<pid_t> child) {
  const Fork fork = std::move(*fork_);
  fork_.reset();
  if (process_ && process_->is_retired) retire();
  fork.done(std::move(child));
}

// Only when it is dead is it certain that it will make no child, so its successor is asked no sooner.
void Spawner::check_patience() {
  if (fork_ && process_->watch) read_answers();
  if (!fork_) return;
  if (clock_now() < asked_ + patience_) return patience_timer_.set(asked_ + patience_);
  sd::log(sd::Level::error, text("bulkhead-spawner (pid {}) has not answered for {}; replacing it", process_->pid,
                                 format_duration(patience_)));
  patience_ *= 2;
  process_->was_killed = true;
  ::kill(process_->pid, SIGKILL);
}

void Spawner::replace_if_stopped() {
  siginfo_t stopped{};
  if (process_) ::waitid(P_PID, process_->pid, &stopped, WSTOPPED | WNOHANG);
  if (stopped.si_pid == 0) return;
  sd::log(sd::Level::error, text("bulkhead-spawner (pid {}) was stopped; replacing it", process_->pid));
  process_->was_killed = true;
  ::kill(process_->pid, SIGKILL);
}

void Spawner::on_reaped(const std::string& how_it_ended) {
  const pid_t child = *process_->last_child;
  if (!process_->was_killed) {
    sd::log(sd::Level::warning, text("bulkhead-spawner {}; the next job starts another", how_it_ended));
    ++deaths_;
  }
  process_.reset();
  if (!fork_) return;
  if (child != 0) return complete(child);
  if (deaths_ >= kMostDeaths) return complete(fail("bulkhead-spawner {}", how_it_ended));
  if (const auto asked = ask(); !asked) complete(Failure(asked.error()));
}

std::vector<spawner::Report> Spawner::reports() const {
  std::vector<spawner::Report> all;
  std::array<spawner::Report, 64> some;
  for (ssize_t size = sizeof some; size == sizeof some;) {
    size = ::read(parts_.reports.read_end.get(), some.data(), sizeof some);
    if (size > 0) all.insert(all.end(), some.begin(), some.begin() + size / sizeof(spawner::Report));
  }
  return all;
}

}  // namespace bulkhead::isolation
