#include "keeper/launch/spawner.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/base/bytes.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/os/procfs.hpp"
#include "common/os/socket.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::isolation {
namespace {

Result<std::shared_ptr<spawner::Board>> map_board(int file) {
  using spawner::Board;
  void* page = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return fail_errno("cannot share memory with bulkhead-spawner");
  return std::shared_ptr<Board>(static_cast<Board*>(page), [](Board* mapped) { ::munmap(mapped, sizeof(Board)); });
}

// Runs between fork and exec. Any of the descriptors may have a number that another is to get.
[[noreturn]] void become_spawner(std::array<int, 4> fds, char* const* argv) {
  for (int& fd : fds) fd = ::fcntl(fd, F_DUPFD_CLOEXEC, spawner::kBoard + 1);
  const auto [program, requests, reports, board] = fds;
  ::dup2(requests, spawner::kRequests);
  ::dup2(reports, spawner::kReports);
  ::dup2(board, spawner::kBoard);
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

Result<std::unique_ptr<Spawner>> Spawner::start(event::Loop& loop, const Parts& parts) {
  auto [ours, theirs] = TRY(os::make_packet_pair());
  os::set_nonblocking(ours.get());
  const os::Fd page = TRY(os::memory_file(std::string(sizeof(spawner::Board), '\0')));
  auto board = TRY(map_board(page.get()));
  const Words name{"bulkhead-spawner"};
  const std::vector<char*> argv = os::exec_array(name);
  // Not posix_spawn, which would leave glibc's own two signals ignored for every job.
  const pid_t pid = ::_Fork();
  if (pid == 0)
    become_spawner({parts.program.get(), theirs.get(), parts.reports.write_end.get(), page.get()}, argv.data());
  if (pid < 0) return fail_errno("cannot start bulkhead-spawner");
  return std::make_unique<Spawner>(loop, pid, std::move(ours), std::move(board));
}

Spawner::Spawner(event::Loop& loop, pid_t pid, os::Fd requests, std::shared_ptr<spawner::Board> board)
    : pid_(pid),
      requests_(std::move(requests)),
      board_(std::move(board)),
      watch_(std::in_place, loop, requests_.get(), EPOLLIN, [this](std::uint32_t) { read_answers(); }) {}

Spawner::~Spawner() {
  if (!is_reaped_) ::kill(pid_, SIGKILL);
}

Result<> Spawner::ask(const Fork& fork) {
  board_->last_child = 0;
  std::vector<int> fds;
  fds.reserve(fork.fds.size());
  for (const os::SharedFd& fd : fork.fds) fds.push_back(fd.get());
  // It fits the socket's buffer, so this never waits. A spawner that has died is replaced when it is reaped.
  const ssize_t sent = os::send_with_fds(requests_.get(), fork.plan, fds);
  if (sent < 0 && errno != EPIPE && errno != ECONNRESET) return fail_errno("cannot pass on its descriptors");
  ++requests_sent_;
  asked_ = clock_now();
  fork_ = fork;
  return {};
}

// An answer without an error may be that to an earlier fork, whose child was noticed before it came.
void Spawner::read_answers() {
  int error = 0;
  const ssize_t size = ::read(requests_.get(), &error, sizeof error);
  if (size == 0) watch_.reset();
  if (error != 0 && fork_) return complete(fork_failure(error));
  notice_child();
}

void Spawner::notice_child() {
  const pid_t child = fork_ ? board_->last_child.load() : 0;
  if (child != 0) complete(child);
}

void Spawner::complete(Result<pid_t> child) {
  const Fork fork = std::move(*fork_);
  fork_.reset();
  fork.done(std::move(child));
}

void Spawner::kill(const std::string& why) {
  sd::log(sd::Level::error, text("bulkhead-spawner (pid {}) {}; replacing it", pid_, why));
  was_killed_ = true;
  ::kill(pid_, SIGKILL);
}

void Spawner::kill_if_silent() {
  if (!fork_ || was_killed_) return;
  siginfo_t stopped{};
  ::waitid(P_PID, pid_, &stopped, WSTOPPED | WNOHANG);
  if (stopped.si_pid != 0) return kill("was stopped");
  if (clock_now() < asked_ + fork_->patience) return;
  const Duration waited = fork_->patience;
  fork_->patience *= 2;
  // One that only waits for its pool's CPUs would have a successor wait as long.
  const auto status = os::status_of(pid_);
  if (!status || status->state != 'R') kill("has not answered for " + format_duration(waited));
}

std::optional<Spawner::Fork> Spawner::take_unmade_fork(const std::string& how_it_ended) {
  is_reaped_ = true;
  if (!was_killed_) sd::log(sd::Level::warning, text("bulkhead-spawner {}; the next job starts another", how_it_ended));
  notice_child();
  if (fork_ && !was_killed_) ++fork_->deaths;
  return fork_;
}

}  // namespace bulkhead::isolation
