#include "keeper/cgroups/partition.hpp"

#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"

namespace bulkhead::isolation {

Granted<Partition> Partition::above(const Cgroup& tree, SetAllowedCpus set_allowed_cpus) {
  Cgroup top{tree.mount, tree.name.substr(0, tree.name.find('/', 1)), true};
  if (!top.name.starts_with("/bulkhead")) {
    return deny(text("bulkhead runs below {}, which is not its own", top.path()),
                "run it as root, from the system's bulkhead.service");
  }
  return Partition(std::move(top), std::move(set_allowed_cpus));
}

Result<> Partition::allow(const CpuSet& cpus) const {
  if (top_.name.ends_with(".slice") || top_.name.ends_with(".scope"))
    return set_allowed_cpus_(top_.name.substr(1), cpus);
  return os::write_file(top_.file("cpuset.cpus"), cpus.to_string() + "\n");
}

bool Partition::holds(const CpuSet& cpus) const {
  return read_knob(state_file()) == "root" && read_cpus(top_.file("cpuset.cpus")) == cpus;
}

Granted<> Partition::reserve(const CpuSet& cpus) const {
  if (read_cpus(top_.file("cpuset.cpus")) != cpus) TRY(allow(cpus));
  if (holds(cpus)) return {};
  // An invalid partition stays so until it has been a member again. Writing "root" succeeds whatever comes of it.
  TRY(os::write_file(state_file(), "member"));
  TRY(os::write_file(state_file(), "root"));
  if (holds(cpus)) return {};
  return deny(text("{} reads '{}'", state_file(), read_knob(state_file())),
              text("no other top-level slice may have CPUs {} in its AllowedCPUs=", cpus.to_string()));
}

void Partition::release() const {
  // Any of these may fail because another has made the cpuset controller go away.
  static_cast<void>(os::write_file(state_file(), "member"));
  // A cpuset with processes in it keeps its CPUs when it is told to have none of its own.
  static_cast<void>(allow(read_cpus("/sys/devices/system/cpu/possible")));
  static_cast<void>(allow({}));
}

}  // namespace bulkhead::isolation
