#include "keeper/cgroups/keeper_tag.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/os/procfs.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::isolation {
namespace {

// A tag is a fixed byte, 32 bits for the keeper, and 24 for the job.
constexpr rlim_t kFirstTag = rlim_t{0x62} << 56U;
constexpr rlim_t kKeepers = rlim_t{1} << 32U;
constexpr rlim_t kJobs = rlim_t{1} << 24U;
constexpr Duration kPatienceForOrphans = 5s;

// Not its path, which a host shares with the keepers in its containers.
std::string identity_of(const std::string& folder) {
  struct stat status {};
  ::stat(folder.c_str(), &status);
  return text("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

KeeperTag::KeeperTag(const std::string& state_dir)
    : first_(kFirstTag + checksum(identity_of(state_dir)) % kKeepers * kJobs) {}

rlim_t KeeperTag::draw_for_a_job_in_place() const { return first_ + 1 + os::random_number() % (kJobs - 1); }

bool KeeperTag::is_a_tag(rlim_t soft_limit) { return soft_limit - kFirstTag < kKeepers * kJobs; }

// It fails for a process whose hard limit is lower, and for another user's without CAP_SYS_RESOURCE. The job's
// processes are then known only by their ancestry and their environment.
void KeeperTag::attach(pid_t process, rlim_t tag) {
  const rlimit limit{tag, RLIM_INFINITY};
  ::prlimit(process, RLIMIT_LOCKS, &limit, nullptr);
}

void KeeperTag::kill_all() const {
  const auto is_orphan = [this](pid_t process) {
    const auto limits = os::limits_of(process);
    if (!limits || (*limits)[kResource].rlim_cur - first_ >= kJobs || !os::is_alive(process)) return false;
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
