#pragma once

#include "keeper/cgroups/partition.hpp"
#include "keeper/cgroups/pool_cgroup.hpp"
#include "keeper/cgroups/roots.hpp"

namespace bulkhead::isolation {

// One instance's cgroups, made to match a layout. Every method may block.
class Tree {
 public:
  struct Applied {
    IsolationReport report;
    PoolCgroups pool_cgroups;
    std::optional<std::string> partition_file;
  };

  // `clear` or `restore` comes next.
  Tree(Roots roots, std::string record, SetAllowedCpus set_allowed_cpus);

  // Kills and removes what an earlier keeper left, wherever the file `record` says that was.
  void clear();

  // Takes the cgroups over as they are. It kills nothing, even if the kernel no longer grants the layout.
  Applied restore(const keeper::saved::CgroupTree& saved);
  [[nodiscard]] keeper::saved::CgroupTree save() const;

  // On failure the layout before it still holds.
  Result<Applied> apply(const Layout& layout);

  // Repairs what the kernel has withdrawn where that is possible, and returns the rest.
  std::vector<Withdrawal> audit();

  // Applies the layout again, if a memory limit that had to wait fits by now.
  std::optional<Applied> catch_up();

  // The CPUs that a layout may use.
  [[nodiscard]] CpuSet usable_cpus() const;

  void remove();

 private:
  Result<Applied> build(const Layout& layout);
  Applied build_what_is_granted(Layout layout);
  Result<std::shared_ptr<const PoolCgroup>> build_pool_cgroup(const CgroupSpec& spec, const Layout& layout,
                                                              Grant& grant);
  Granted<> give_way(PoolCgroup& pool_cgroup);
  Granted<> attach(PoolCgroup& pool_cgroup, Controller controller);
  static Granted<> attach_below(const Cgroup& root, PoolCgroup& pool_cgroup, Controller controller);
  Granted<> reserve(const Layout& layout);
  void release_partition();
  [[nodiscard]] Mechanism mechanism();
  [[nodiscard]] std::optional<Withdrawal> audit_cpus(const PoolCgroup& pool_cgroup, const CpuSet& online);
  void remove_strangers() const;
  void write_record();

  Roots roots_;
  std::string record_;
  std::string recorded_;
  SetAllowedCpus set_allowed_cpus_;
  std::optional<Partition> partition_;
  std::optional<Layout> layout_;
  PoolCgroups pool_cgroups_;
};

}  // namespace bulkhead::isolation
