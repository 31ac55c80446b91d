#pragma once

#include "common/event/loop.hpp"
#include "common/protocol/keeper_protocol.hpp"
#include "keeper/cgroups/tree.hpp"

namespace bulkhead::keeper {

// Looks after the cgroup tree on a thread of its own, and notices when the kernel takes back what it granted.
class CgroupManager {
 public:
  using OnWithdrawn = std::function<void(const Withdrawn&)>;

  using OnCaughtUp = std::function<void(isolation::Tree::Applied)>;

  CgroupManager(event::Loop& loop, isolation::Tree tree, OnWithdrawn on_withdrawn, OnCaughtUp on_caught_up);

  void apply(const Layout& layout, std::function<void(Result<isolation::Tree::Applied>)> done);

  // Also audits the tree.
  void measure(std::function<Measured()> work, std::function<void(const Measured&)> done);

  [[nodiscard]] const Withdrawn& withdrawn() const { return withdrawn_; }

  // These block. `restore` comes before all else.
  [[nodiscard]] saved::CgroupTree save();
  isolation::PoolCgroups restore(const saved::CgroupTree& saved);
  void remove_tree();

 private:
  void audit();
  void catch_up();
  void watch_waiting_limits(const isolation::PoolCgroups& pool_cgroups);
  void listen_for_hotplug();
  void watch_partition(const std::optional<std::string>& file);
  void on_notice(int fd, std::string_view sign);

  event::Loop& loop_;
  isolation::Tree tree_;  // Only `thread_` touches it.
  OnWithdrawn on_withdrawn_;
  OnCaughtUp on_caught_up_;
  Withdrawn withdrawn_;
  event::Timer audit_timer_;
  event::Timer catch_up_timer_;
  os::Fd uevents_;
  std::unique_ptr<event::Watch> uevent_watch_;
  os::Fd inotify_;
  std::unique_ptr<event::Watch> inotify_watch_;
  os::Background thread_{"warden"};
};

}  // namespace bulkhead::keeper
