#include "keeper/cgroups/tree.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/knobs.hpp"
#include "keeper/cgroups/memory.hpp"

namespace bulkhead::isolation {
namespace {

constexpr std::string_view kReservedMark = "reserved";

CpuSet cpus_of(const Layout& layout) {
  CpuSet all;
  for (const CgroupSpec& spec : layout.cgroups) all = all | spec.limits.cpus;
  return all;
}

// A cpu cgroup for each pool keeps the daemon responsive on a busy CPU, so that one is needed even without a quota.
bool is_needed(Controller controller, const Limits& limits, const Layout& layout) {
  const auto dedicated = [](const CgroupSpec& spec) { return spec.limits.dedicated; };
  if (controller == Controller::cpuset) return std::ranges::any_of(layout.cgroups, dedicated);
  if (controller == Controller::io) return !limits.io_max.empty();
  return controller != Controller::memory || limits.limit_memory();
}

Guarantee guarantee_of(Controller controller) {
  switch (controller) {
    case Controller::cpuset: return Guarantee::cpus;
    case Controller::cpu: return Guarantee::cpu_share;
    case Controller::pids: return Guarantee::pids;
    case Controller::io: return Guarantee::io_max;
    case Controller::memory: break;
  }
  return Guarantee::memory;
}

// A limit below what a cgroup holds, and cannot give up, would have the kernel kill jobs that kept to the limit they
// had.
bool must_wait_for_memory(const Cgroup& group, const Limits& limits) {
  const MemoryGroup memory{group.path(), group.v2};
  if (!limits.memory || memory.limit().value_or(UINT64_MAX) <= *limits.memory) return false;
  const MemoryUse use = memory.use();
  return use.total > *limits.memory + use.reclaimable;
}

Granted<> check_stalls_are_reported(const PoolCgroup& pool_cgroup) {
  if (!pool_cgroup.tracking) return fail("stalls are measured for cgroups, and there are none");
  if (read_stall(pool_cgroup.tracking->file("cpu.pressure"))) return {};
  return deny("the kernel reports no stalls", "boot with psi=1, and without cgroup_disable=pressure");
}

// The kernel writes a file's pages back in the name of the v2 memory cgroup that has them.
Granted<> check_writeback_is_charged(const PoolCgroup& pool_cgroup, const Host& host) {
  if (host.is_hybrid()) {
    return deny("only cgroup v2 limits buffered writes", "boot with systemd.unified_cgroup_hierarchy=1");
  }
  if (!pool_cgroup.tracking || os::exists(pool_cgroup.tracking->file("memory.current"))) return {};
  return deny("buffered writes are limited only together with the memory controller", "delegate that too");
}

void move_members(const Cgroup& from, const Cgroup& to) {
  for (const pid_t pid : members_of(from.path())) {
    static_cast<void>(os::write_file(to.file("cgroup.procs"), text("{}", pid)));  // It may have exited.
  }
}

// Jobs that are running join a v1 group that they were not started in, or that the kernel has put them out of.
void gather(const PoolCgroup& pool_cgroup, const Cgroup& group) {
  if (!group.v2 && pool_cgroup.tracking) move_members(*pool_cgroup.tracking, group);
}

// A pool that begins or ceases to borrow changes its v1 cpu root. Launches that are under way still join the old one.
void gather_from_twin(const PoolCgroup& pool_cgroup, const Roots& roots) {
  const auto& group = pool_cgroup.groups[Controller::cpu];
  for (const Cgroup& root : roots.twin_cpu_roots()) {
    const Cgroup twin = root.child(pool_cgroup.spec.name);
    if (group && twin.name != group->name) move_members(twin, *group);
  }
}

}  // namespace

Tree::Tree(Roots roots, std::string record, SetAllowedCpus set_allowed_cpus)
    : roots_(std::move(roots)), record_(std::move(record)), set_allowed_cpus_(std::move(set_allowed_cpus)) {}

void Tree::clear() {
  const std::string recorded = read_knob(record_);
  const auto own = roots_.unified_root();
  for (const std::string_view line : split(recorded, '\n')) {
    if (line == kReservedMark && own) {
      if (const auto partition = Partition::above(*own, set_allowed_cpus_)) partition->release();
    } else if (line.substr(line.rfind('/') + 1).starts_with("bulkhead-")) {
      Roots::clear(std::string(line));
      remove_cgroup(std::string(line));
    }
  }
  static_cast<void>(roots_.tracking());  // Clears it. Why it cannot be had is told when a layout needs it.
}

keeper::saved::CgroupTree Tree::save() const {
  keeper::saved::CgroupTree saved = roots_.save();
  saved.layout = layout_;
  return saved;
}

Tree::Applied Tree::restore(const keeper::saved::CgroupTree& saved) {
  roots_.restore(saved);
  if (!saved.layout) return {};
  layout_ = saved.layout;
  Applied applied = build_what_is_granted(*layout_);
  pool_cgroups_ = applied.pool_cgroups;
  return applied;
}

Tree::Applied Tree::build_what_is_granted(Layout layout) {
  layout.required = false;
  return *build(layout);
}

void Tree::write_record() {
  const std::string record = text("{}\n{}\n", join(roots_.paths(), "\n"), partition_ ? kReservedMark : "");
  // Without it, on a full disk, the next keeper still clears the tree below its own cgroup.
  if (record != recorded_ && os::replace_file(record_, record)) recorded_ = record;
}

CpuSet Tree::usable_cpus() const { return partition_ ? online_cpus() : CpuSet(os::permitted_cpus()); }

Result<Tree::Applied> Tree::apply(const Layout& layout) {
  auto applied = build(layout);
  if (applied) {
    layout_ = layout;
    pool_cgroups_ = applied->pool_cgroups;
  } else {
    build_what_is_granted(layout_.value_or(Layout()));
  }
  remove_strangers();
  write_record();
  return applied;
}

Result<Tree::Applied> Tree::build(const Layout& layout) {
  Applied applied;
  const auto reserved = reserve(layout);
  if (!reserved && layout.required) return fail("cannot enforce reserve_cpus: {}", reserved.error().message());
  if (!reserved) release_partition();
  if (partition_) applied.partition_file = partition_->state_file();
  applied.report.reserved = partition_.has_value();
  applied.report.mechanism = mechanism();

  for (const CgroupSpec& spec : layout.cgroups) {
    Grant& grant = applied.report.grants.emplace_back(Grant{spec.name});
    applied.pool_cgroups[spec.name] = TRY(build_pool_cgroup(spec, layout, grant));
    if (reserved) continue;
    grant.shortfalls.push_back(
        {Guarantee::reserve_cpus, "reserve_cpus", reserved.error().cause, reserved.error().cure});
  }
  return applied;
}

Mechanism Tree::mechanism() {
  if (!roots_.tracking()) return Mechanism::process_group;
  return roots_.host().is_hybrid() ? Mechanism::hybrid : Mechanism::cgroup_v2;
}

void Tree::release_partition() {
  if (partition_) partition_->release();
  partition_.reset();
}

Granted<> Tree::reserve(const Layout& layout) {
  if (!layout.reserve_cpus) {
    release_partition();
    return {};
  }
  if (roots_.host().legacy[Controller::cpuset]) {
    return deny("cpuset partitions need cgroup v2", "boot with systemd.unified_cgroup_hierarchy=1");
  }
  const Cgroup root = TRY_GRANTED(roots_.with(Controller::cpuset));
  TRY_GRANTED(roots_.with(Controller::cpu));
  partition_ = TRY_GRANTED(Partition::above(root, set_allowed_cpus_));
  write_record();
  TRY(os::write_file(root.child("keeper").file("cpu.weight"), "10000"));  // It now shares the pools' CPUs.
  return partition_->reserve(cpus_of(layout));
}

Result<std::shared_ptr<const PoolCgroup>> Tree::build_pool_cgroup(const CgroupSpec& spec, const Layout& layout,
                                                                  Grant& grant) {
  const auto pool_cgroup = std::make_shared<PoolCgroup>(PoolCgroup{spec});
  const auto account = [&](const Provision& provision, const Granted<>& result, const char* consequence) -> Result<> {
    if (result) {
      grant.provisions.push_back(provision);
    } else if (layout.required && !(provision.guarantee == Guarantee::io_max && spec.may_lack_disks)) {
      const auto pool = pool_of_cgroup(spec.name);
      return fail("cannot enforce {} for {}: {}. To run without it, set `isolation: best-effort`", provision.request,
                  pool ? text("pool '{}'", *pool) : spec.name, result.error().message());
    } else {
      grant.shortfalls.push_back(
          {provision.guarantee, provision.request + consequence, result.error().cause, result.error().cure});
    }
    return {};
  };

  const auto track = [&]() -> Granted<> {
    const Cgroup group = TRY_GRANTED(roots_.tracking()).child(spec.name);
    TRY(os::make_folders(group.path(), 0755));
    pool_cgroup->tracking = group;
    return {};
  };
  TRY(account({Guarantee::tree_kill, "whole-tree kill"}, track(),
              " (a process that leaves its job's process group lives on)"));

  if (spec.limits.borrow) {
    const Granted<> gives_way = give_way(*pool_cgroup);
    TRY(account({Guarantee::borrow, "borrow"}, gives_way, " (it keeps to its own CPUs)"));
    if (!gives_way) pool_cgroup->spec.limits.borrow.reset();
  }
  // The cpuset comes before the rank, so a pool that no longer borrows has left others' CPUs when it stops giving way.
  for (const Controller controller : kValues<Controller>) {
    if (is_needed(controller, spec.limits, layout)) {
      const char* consequence = controller == Controller::cpuset ? " (set as CPU affinity, which a job can undo)" : "";
      const Granted<> attached = attach(*pool_cgroup, controller);
      Limits holding = pool_cgroup->spec.limits;
      if (controller == Controller::memory && pool_cgroup->memory_limit_waits) {
        grant.shortfalls.push_back({Guarantee::memory, "memory " + format_size(*holding.memory),
                                    "its running jobs, or files in tmpfs, hold more",
                                    "the limit holds from when they fit, and meanwhile for each new job alone"});
        holding.memory.reset();
        if (attached && !holding.job_memory) continue;
      }
      TRY(account({guarantee_of(controller), describe_request(controller, holding)}, attached, consequence));
    } else if (roots_.in_use(controller) || (controller == Controller::memory && !roots_.host().is_hybrid())) {
      static_cast<void>(attach(*pool_cgroup, controller));  // To lift an earlier limit, and to measure memory.
    }
  }
  if (spec.tier) {
    TRY(account({Guarantee::tier, text("tier {}", name_of(*spec.tier))}, check_stalls_are_reported(*pool_cgroup), ""));
  }
  return pool_cgroup;
}

// A borrower gets others' CPUs only once it gives way on them.
Granted<> Tree::give_way(PoolCgroup& pool_cgroup) {
  if (pool_cgroup.spec.limits.reach() != pool_cgroup.spec.limits.cpus) TRY_GRANTED(roots_.with(Controller::cpuset));
  return attach(pool_cgroup, Controller::cpu);
}

Granted<> Tree::attach(PoolCgroup& pool_cgroup, Controller controller) {
  if (controller == Controller::io) TRY_GRANTED(check_writeback_is_charged(pool_cgroup, roots_.host()));
  TRY_GRANTED(attach_below(TRY_GRANTED(roots_.with(controller)), pool_cgroup, controller));
  if (controller != Controller::cpu || !roots_.host().legacy[controller]) return {};
  if (pool_cgroup.spec.limits.borrow)
    TRY_GRANTED(attach_below(TRY_GRANTED(roots_.legacy_idle_root()), pool_cgroup, controller));
  gather_from_twin(pool_cgroup, roots_);
  return {};
}

Granted<> Tree::attach_below(const Cgroup& root, PoolCgroup& pool_cgroup, Controller controller) {
  const Cgroup group = root.child(pool_cgroup.spec.name);
  const bool is_new = !os::exists(group.path());
  if (!group.v2) TRY(create_legacy_group(group, controller));
  if (controller == Controller::memory)
    pool_cgroup.memory_limit_waits = must_wait_for_memory(group, pool_cgroup.spec.limits);
  if (controller != Controller::memory || !pool_cgroup.memory_limit_waits)
    TRY_GRANTED(enforce(group, controller, pool_cgroup.spec.limits));
  if (!group.v2) pool_cgroup.tasks[controller] = TRY(os::open_file(group.file("tasks"), O_WRONLY));
  if (group.v2 && controller == Controller::memory)
    TRY(os::write_file(group.file("cgroup.subtree_control"), "+memory"));
  if (is_new) gather(pool_cgroup, group);
  pool_cgroup.groups[controller] = group;
  return {};
}

void Tree::remove_strangers() const {
  for (const std::string& root : roots_.paths()) {
    for (const std::string& name : os::list_folder(root, os::Entries::folders)) {
      if (name != "keeper" && !pool_cgroups_.contains(name)) purge_cgroup(text("{}/{}", root, name));
    }
  }
}

std::vector<Withdrawal> Tree::audit() {
  Granted<> reserved;
  if (partition_ && layout_ && !partition_->holds(cpus_of(*layout_))) reserved = partition_->reserve(cpus_of(*layout_));
  const CpuSet online = online_cpus();
  std::vector<Withdrawal> withdrawals;
  for (const auto& [name, pool_cgroup] : pool_cgroups_) {
    gather_from_twin(*pool_cgroup, roots_);
    if (auto withdrawal = audit_cpus(*pool_cgroup, online)) {
      withdrawals.push_back(std::move(*withdrawal));
    } else if (!reserved) {
      withdrawals.push_back({name, "its CPUs are no longer reserved: " + reserved.error().message(),
                             "remove the overlapping AllowedCPUs=; the reservation is then repaired"});
    }
  }
  return withdrawals;
}

std::optional<Tree::Applied> Tree::catch_up() {
  const auto fits_by_now = [](const auto& entry) {
    const PoolCgroup& pool_cgroup = *entry.second;
    const auto& group = pool_cgroup.groups[Controller::memory];
    return pool_cgroup.memory_limit_waits && group && !must_wait_for_memory(*group, pool_cgroup.spec.limits);
  };
  if (std::ranges::none_of(pool_cgroups_, fits_by_now)) return std::nullopt;
  auto applied = apply(Layout(*layout_));
  return applied ? std::optional(std::move(*applied)) : std::nullopt;
}

std::optional<Withdrawal> Tree::audit_cpus(const PoolCgroup& pool_cgroup, const CpuSet& online) {
  const CpuSet& own = pool_cgroup.spec.limits.cpus;
  const CpuSet wanted = pool_cgroup.spec.limits.reach();
  const auto& group = pool_cgroup.groups[Controller::cpuset];
  CpuSet granted = group ? effective_cpus(*group) : own & online;
  if (group && granted != (wanted & online) && roots_.with(Controller::cpuset)) {
    const Limits possible{.cpus = group->v2 ? wanted : wanted & online};
    if (!possible.cpus.empty() && enforce(*group, Controller::cpuset, possible)) gather(pool_cgroup, *group);
    granted = effective_cpus(*group);
  }
  const bool escapes = granted.empty() || !(granted - wanted).empty();
  // A CPU that it only borrows is its owner's to miss.
  if (!escapes && (own - granted).empty()) return std::nullopt;

  const CpuSet offline = own - online;
  const std::string lost = offline.empty() ? text("the kernel has taken CPUs {} away", (own - granted).to_string())
                                           : text("CPUs {} are offline", offline.to_string());
  return Withdrawal{pool_cgroup.spec.name,
                    escapes ? lost + ", so it has none of its own and starts no job"
                            : text("{}, which leaves it CPUs {}", lost, granted.to_string()),
                    offline.empty()
                        ? "allow them again in the cgroups above bulkhead, or change the pool's cpus and reload"
                        : "bring them back with `chcpu -e`, or change the pool's cpus and reload",
                    escapes};
}

void Tree::remove() {
  pool_cgroups_.clear();
  release_partition();
  roots_.remove();
  ::unlink(record_.c_str());
}

}  // namespace bulkhead::isolation
