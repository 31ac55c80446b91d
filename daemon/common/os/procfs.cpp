#include "common/os/procfs.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"

namespace bulkhead::os {
namespace {

// `folder` is that of a process or of one of its threads.
std::optional<ProcessStatus> read_status(const std::string& folder) {
  const std::string line = read_file(folder + "/stat").value_or("");
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (close == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(line).substr(close + 1), ' ');
  const auto field = [&](std::size_t number) {
    return parse_integer(fields.at(number - 3)).value_or(0);
  };  // As in proc(5).
  const Duration tick = Duration(1s) / ::sysconf(_SC_CLK_TCK);
  return ProcessStatus{.pid = parse_integer<pid_t>(trim(line.substr(0, open))).value_or(0),
                       .parent = static_cast<pid_t>(field(4)),
                       .session = static_cast<pid_t>(field(6)),
                       .state = fields.front().front(),
                       .name = line.substr(open + 1, close - open - 1),
                       .started = tick * field(22)};
}

}  // namespace

std::optional<ProcessStatus> status_of(pid_t process) { return read_status(text("/proc/{}", process)); }

bool is_alive(pid_t process) {
  return std::ranges::any_of(threads_of(process), [process](pid_t id) {
    const auto thread = read_status(text("/proc/{}/task/{}", process, id));
    return thread && thread->state != 'Z' && thread->state != 'X';
  });
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> processes;
  for (const std::string& name : list_folder("/proc", Entries::folders)) {
    if (const auto pid = parse_integer<pid_t>(name)) processes.push_back(*pid);
  }
  return processes;
}

// No call asks for a session by its number. F_SETOWN takes any number that the kernel has in use, in whichever role.
bool is_pid_unused(pid_t number) {
  const auto file = open_dev_null();
  return file && ::fcntl(file->get(), F_SETOWN, -number) != 0 && errno == ESRCH;
}

std::optional<uid_t> user_of(pid_t process) {
  struct stat status {};
  if (::stat(text("/proc/{}", process).c_str(), &status) != 0) return std::nullopt;
  return status.st_uid;
}

bool descends_from(pid_t process, pid_t ancestor) {
  for (auto status = status_of(process); status; status = status_of(status->parent)) {
    if (status->parent == ancestor) return true;
  }
  return false;
}

Fd open_pidfd(pid_t process) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, process, 0))); }

bool holds_its_pid(int pidfd) {
  return ::syscall(SYS_pidfd_send_signal, pidfd, 0, nullptr, 0) == 0 || errno == EPERM || errno == EACCES;
}

std::optional<pid_t> pid_of(int pidfd) {
  if (!holds_its_pid(pidfd)) return std::nullopt;
  constexpr std::string_view kKey = "\nPid:\t";
  const std::string facts = read_file(text("/proc/self/fdinfo/{}", pidfd)).value_or("");
  const std::size_t key = facts.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(facts).substr(key + kKey.size());
  const pid_t pid = parse_integer<pid_t>(rest.substr(0, rest.find('\n'))).value_or(0);
  return pid > 0 ? std::optional(pid) : std::nullopt;
}

void signal_process(pid_t process, std::span<const int> signals, const std::function<bool()>& is_meant) {
  const Fd pidfd = open_pidfd(process);
  if (!pidfd || !is_meant()) return;
  for (const int signal : signals) ::syscall(SYS_pidfd_send_signal, pidfd.get(), signal, nullptr, 0);
}

}  // namespace bulkhead::os
