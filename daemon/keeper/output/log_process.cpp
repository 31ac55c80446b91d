#include "keeper/output/log_process.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/os/file.hpp"
#include "common/os/output_log.hpp"

namespace bulkhead::keeper {

bool needs_log_process(const Limits& limits) {
  return std::ranges::any_of(limits.io_max, [](const DiskLimit& disk) { return disk.write || disk.write_iops; });
}

Result<Words> log_process_command(const std::string& folder, std::uint64_t limit) {
  return Words{TRY(os::sibling_program("bulkhead-keeper")), "--write-log", folder, text("--log-limit={}", limit)};
}

ExecContext log_process_context() { return {.identity = {::geteuid(), ::getegid(), {}}}; }

Result<> be_log_process(const std::string& folder, std::uint64_t limit) {
  constexpr std::size_t kPipeSize = 65536;
  ::prctl(PR_SET_NAME, "bulkhead-output");
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // What does not fit is dropped.
  os::LogWriter log(folder, limit);
  std::string buffer(kPipeSize, '\0');
  while (true) {
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count < 0) return fail_errno("cannot read the job's output");
    if (count == 0) return {};
    log.append(std::string_view(buffer).substr(0, count));
  }
}

}  // namespace bulkhead::keeper
