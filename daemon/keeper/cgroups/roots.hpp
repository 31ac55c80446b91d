#pragma once

#include <vector>

#include "common/protocol/keeper_state.hpp"
#include "keeper/cgroups/denial.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {

// The cgroup `bulkhead-INSTANCE` in each hierarchy. Each is made below this process's own cgroup when it is first
// asked for, so a v1 hierarchy that the configuration does not need is never touched.
class Roots {
 public:
  // `residents` are the processes that move into the leaf `keeper`, since an inner v2 cgroup can hold none.
  Roots(Host host, std::string name, std::vector<int> residents);

  // The v2 one, which tracks and kills jobs.
  Granted<Cgroup> tracking();

  // The one whose children have this controller.
  Granted<Cgroup> with(Controller controller);

  // cpu.idle ranks a group only against its siblings. In v1 the keeper is outside the tree, so borrowers give way to it
  // from a second root, which is idle itself.
  Granted<Cgroup> legacy_idle_root();

  // The v1 cpu roots, if there are two.
  [[nodiscard]] std::vector<Cgroup> twin_cpu_roots() const;

  [[nodiscard]] bool in_use(Controller controller) const { return in_use_[controller]; }
  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] std::optional<Cgroup> unified_root() const;

  // The paths of those that have been made.
  [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }

  // Kills and removes all that is below a root, apart from the leaf `keeper`.
  static void clear(const std::string& path);

  // Puts everything back as it was.
  void remove();

  // Without the layout. A root that is restored is not cleared.
  [[nodiscard]] keeper::saved::CgroupTree save() const;
  void restore(const keeper::saved::CgroupTree& saved);

 private:
  Granted<Cgroup> with_legacy(Controller controller, const std::string& name);
  Granted<Cgroup> with_unified(Controller controller);
  void claim(const Cgroup& root);
  void move_out() const;

  Host host_;
  std::string name_;
  std::vector<int> residents_;
  std::vector<std::string> paths_;
  EnumMap<Controller, bool> in_use_{};
  bool moved_in_ = false;
};

// systemd starts a keeper in its unit's own cgroup, which takes no process while it hands on controllers. It normally
// makes that cgroup anew, but cannot while a job that could not be killed is below it. This lets the next keeper in,
// which then sets the pools' limits again.
Result<> reopen_unit_cgroup();

}  // namespace bulkhead::isolation
