#include "keeper/cgroup_manager.hpp"

#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace bulkhead::keeper {
namespace {

constexpr Duration kSettlingTime = 200ms;  // The kernel updates cpusets a moment after it announces a CPU.
constexpr Duration kRepairPeriod = 2s;
constexpr Duration kCatchUpPeriod = 200ms;

}  // namespace

CgroupManager::CgroupManager(event::Loop& loop, isolation::Tree tree, OnWithdrawn on_withdrawn, OnCaughtUp on_caught_up)
    : loop_(loop),
      tree_(std::move(tree)),
      on_withdrawn_(std::move(on_withdrawn)),
      on_caught_up_(std::move(on_caught_up)),
      withdrawn_{.cpus = tree_.usable_cpus()},
      audit_timer_(loop, [this] { audit(); }),
      catch_up_timer_(loop, [this] { catch_up(); }) {
  listen_for_hotplug();
}

void CgroupManager::apply(const Layout& layout, std::function<void(Result<isolation::Tree::Applied>)> done) {
  loop_.offload(
      thread_, [this, layout] { return tree_.apply(layout); },
      [this, done = std::move(done)](Result<isolation::Tree::Applied> applied) {
        if (applied) {
          watch_partition(applied->partition_file);
          watch_waiting_limits(applied->pool_cgroups);
        }
        done(std::move(applied));
      });
  audit();
}

void CgroupManager::measure(std::function<Measured()> work, std::function<void(const Measured&)> done) {
  loop_.offload(thread_, std::move(work), std::move(done));
  audit_timer_.set_no_later_than(clock_now() + kRepairPeriod);
}

void CgroupManager::audit() {
  loop_.offload(
      thread_,
      [this] {
        return Withdrawn{tree_.audit(), tree_.usable_cpus()};
      },
      [this](Withdrawn found) {
        if (!found.withdrawals.empty()) audit_timer_.set_after(kRepairPeriod);
        if (found.withdrawals == withdrawn_.withdrawals && found.cpus == withdrawn_.cpus) return;
        withdrawn_ = std::move(found);
        on_withdrawn_(withdrawn_);
      });
}

void CgroupManager::watch_waiting_limits(const isolation::PoolCgroups& pool_cgroups) {
  const bool any =
      std::ranges::any_of(pool_cgroups, [](const auto& entry) { return entry.second->memory_limit_waits; });
  catch_up_timer_.set(any ? clock_now() + kCatchUpPeriod : kNever);
}

void CgroupManager::catch_up() {
  catch_up_timer_.set_after(kCatchUpPeriod);
  loop_.offload(
      thread_, [this] { return tree_.catch_up(); },
      [this](std::optional<isolation::Tree::Applied> applied) {
        if (!applied) return;
        watch_waiting_limits(applied->pool_cgroups);
        on_caught_up_(std::move(*applied));
      });
}

// A container may have no such socket. Then the audits that run beside jobs find a lost CPU.
void CgroupManager::listen_for_hotplug() {
  uevents_.reset(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl kernel_events{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (::bind(uevents_.get(), reinterpret_cast<const sockaddr*>(&kernel_events), sizeof kernel_events) != 0) return;
  uevent_watch_ = std::make_unique<event::Watch>(
      loop_, uevents_.get(), EPOLLIN, [this](std::uint32_t) { on_notice(uevents_.get(), "@/devices/system/cpu/"); });
}

void CgroupManager::watch_partition(const std::optional<std::string>& file) {
  inotify_watch_.reset();
  inotify_.reset(file ? ::inotify_init1(IN_CLOEXEC | IN_NONBLOCK) : -1);
  if (!inotify_ || ::inotify_add_watch(inotify_.get(), file->c_str(), IN_MODIFY) < 0) return;
  inotify_watch_ = std::make_unique<event::Watch>(loop_, inotify_.get(), EPOLLIN,
                                                  [this](std::uint32_t) { on_notice(inotify_.get(), ""); });
}

void CgroupManager::on_notice(int fd, std::string_view sign) {
  std::array<char, 4096> notice{};
  const ssize_t size = ::read(fd, notice.data(), notice.size());
  // While something is withdrawn, audits recur anyway, and their own repairs cause notices.
  if (size <= 0 || !withdrawn_.withdrawals.empty()) return;
  if (std::string_view(notice.data(), size).find(sign) != std::string::npos) {
    audit_timer_.set_no_later_than(clock_now() + kSettlingTime);
  }
}

saved::CgroupTree CgroupManager::save() {
  thread_.wait();
  return tree_.save();
}

isolation::PoolCgroups CgroupManager::restore(const saved::CgroupTree& saved) {
  isolation::Tree::Applied applied = tree_.restore(saved);
  withdrawn_ = {tree_.audit(), tree_.usable_cpus()};
  watch_partition(applied.partition_file);
  watch_waiting_limits(applied.pool_cgroups);
  return std::move(applied.pool_cgroups);
}

void CgroupManager::remove_tree() {
  thread_.post([this] { tree_.remove(); });
  thread_.wait();
}

}  // namespace bulkhead::keeper
