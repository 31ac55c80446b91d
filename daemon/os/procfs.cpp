#include "os/procfs.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace bulkhead::os {
namespace {

constexpr auto kCallsThatWrite =
    std::to_array<long>({SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendto, SYS_sendmsg,
                         SYS_sendmmsg, SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_copy_file_range});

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
                       .started = tick * field(22),
                       .cpu = tick * (field(14) + field(15) + field(16) + field(17))};
}

// Read and written. They are zero for a process that forbids us to look.
std::pair<std::uint64_t, std::uint64_t> read_traffic(const std::string& folder) {
  const std::string table = read_file(folder + "/io").value_or("");
  return {keyed_number(table, "rchar:").value_or(0), keyed_number(table, "wchar:").value_or(0)};
}

bool sleeps_in_a_write(const std::string& thread) {
  const std::string line = read_file(thread + "/syscall").value_or("");
  const auto call = parse_integer<long>(std::string_view(line).substr(0, line.find(' ')));
  return call && std::ranges::count(kCallsThatWrite, *call) > 0;
}

}  // namespace

std::optional<ProcessStatus> status_of(pid_t process) { return read_status(text("/proc/{}", process)); }

std::optional<ProcessActivity> activity_of(pid_t process) {
  const auto status = status_of(process);
  if (!status) return std::nullopt;
  ProcessActivity activity{*status};
  std::tie(activity.read, activity.written) = read_traffic(text("/proc/{}", process));
  bool is_alive = false;
  for (const pid_t id : threads_of(process)) {
    const std::string folder = text("/proc/{}/task/{}", process, id);
    const auto thread = read_status(folder);
    if (!thread || thread->state == 'Z' || thread->state == 'X') continue;
    is_alive = true;
    activity.read_itself += read_traffic(folder).first;
    if (thread->state == 'R') activity.runnable = true;
    if (thread->state == 'D' || (thread->state == 'S' && sleeps_in_a_write(folder))) activity.waits_in_io = true;
  }
  return is_alive ? std::optional(activity) : std::nullopt;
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

bool may_gain_privileges(pid_t process) {
  return read_file(text("/proc/{}/status", process)).value_or("").find("\nNoNewPrivs:\t0\n") != std::string::npos;
}

Fd open_pidfd(pid_t process) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, process, 0))); }

std::optional<pid_t> pid_of(int pidfd) {
  if (::syscall(SYS_pidfd_send_signal, pidfd, 0, nullptr, 0) != 0) return std::nullopt;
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
