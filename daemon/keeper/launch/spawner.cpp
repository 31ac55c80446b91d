#include "keeper/launch/spawner.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"

namespace bulkhead::isolation {

Result<Spawner> Spawner::create() {
  Spawner made;
  made.program_ = TRY(os::open_file(TRY(os::sibling_program("bulkhead-spawner")), O_PATH));
  made.reports_ = TRY(os::make_pipe());
  os::set_nonblocking(made.reports_.read_end.get());
  return made;
}

Result<> Spawner::start() {
  auto [ours, theirs] = TRY(os::make_packet_pair());
  std::array<char*, 1> no_variables{};
  const Words name{"bulkhead-spawner"};
  const std::vector<char*> argv = os::exec_array(name);
  // Not posix_spawn, which would leave glibc's own two signals ignored for every job.
  pid_ = ::_Fork();
  if (pid_ == 0) {
    const int program = ::fcntl(program_.get(), F_DUPFD_CLOEXEC, spawner::kReports + 1);
    ::dup2(theirs.get(), spawner::kRequests);
    ::dup2(reports_.write_end.get(), spawner::kReports);
    ::fexecve(program, argv.data(), no_variables.data());
    ::_exit(1);
  }
  if (pid_ < 0) return fail_errno("cannot start bulkhead-spawner");
  requests_ = std::move(ours);
  return {};
}

void Spawner::stop() {
  if (!requests_) return;

  // If it has died, we may have reaped it and the pid may be a job's by now. Otherwise it exits at the end of its
  // input.
  const bool alive = ::recv(requests_.get(), nullptr, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN;
  requests_.reset();
  if (alive) ::waitpid(pid_, nullptr, 0);
}

Result<pid_t> Spawner::fork(int socket, int cgroup) {
  const std::array both{socket, cgroup};
  const auto ask = [&] {
    return os::send_with_fds(requests_.get(), "?", std::span(both).first(cgroup < 0 ? 1 : 2)) > 0;
  };
  if (!requests_ || !ask()) {
    stop();
    TRY(start());
    if (!ask()) return fail_errno("cannot reach bulkhead-spawner");
  }
  pid_t answer = 0;
  if (::read(requests_.get(), &answer, sizeof answer) != sizeof answer) return fail("bulkhead-spawner has died");
  if (answer > 0) return answer;
  if (answer == -EAGAIN) return fail("its pool has reached its pids limit, or the host its own");
  return fail("cannot make a process: {}", describe_errno(-answer));
}

std::vector<spawner::Report> Spawner::reports() const {
  std::vector<spawner::Report> all;
  std::array<spawner::Report, 64> some;
  for (ssize_t size = sizeof some; size == sizeof some;) {
    size = ::read(reports_.read_end.get(), some.data(), sizeof some);
    if (size > 0) all.insert(all.end(), some.begin(), some.begin() + size / sizeof(spawner::Report));
  }
  return all;
}

}  // namespace bulkhead::isolation
