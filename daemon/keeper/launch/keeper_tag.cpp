#include "keeper/launch/keeper_tag.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "os/process.hpp"
#include "os/procfs.hpp"
#include "systemd/log.hpp"

namespace bulkhead::isolation {
namespace {

constexpr rlim_t kFirstTag = rlim_t{0x6275} << 48U;
constexpr rlim_t kTags = rlim_t{1} << 48U;
constexpr Duration kPatienceForOrphans = 5s;

}  // namespace

KeeperTag::KeeperTag(const std::string& state_dir) : soft_limit_(kFirstTag + checksum(state_dir) % kTags) {}

bool KeeperTag::is_a_tag(rlim_t soft_limit) { return soft_limit >= kFirstTag && soft_limit < kFirstTag + kTags; }

// It fails only for a process whose hard limit is lower. Its client still kills it when the keeper dies.
void KeeperTag::attach_to(pid_t process) const {
  const rlimit limit{soft_limit_, RLIM_INFINITY};
  ::prlimit(process, RLIMIT_LOCKS, &limit, nullptr);
}

void KeeperTag::kill_all() const {
  const auto is_orphan = [this](pid_t process) {
    const auto limits = os::limits_of(process);
    if (!limits || (*limits)[kResource].rlim_cur != soft_limit_ || !os::is_alive(process)) return false;
    // A job may have started the daemon, which has started this keeper.
    return process != ::getpid() && !os::descends_from(::getpid(), process) && ::kill(process, 0) == 0;
  };
  for (const Instant deadline = clock_now() + kPatienceForOrphans;; std::this_thread::sleep_for(5ms)) {
    std::vector<pid_t> orphans = os::all_processes();
    std::erase_if(orphans, std::not_fn(is_orphan));
    if (orphans.empty()) return;
    if (clock_now() >= deadline) {
      return sd::log(sd::Level::warning, text("processes of the last keeper's jobs outlive SIGKILL: {}",
                                              shorten(join(orphans, ", "), 200)));
    }
    for (const pid_t orphan : orphans) {
      os::signal_process(orphan, std::array{SIGKILL}, [&] { return is_orphan(orphan); });
    }
  }
}

}  // namespace bulkhead::isolation
