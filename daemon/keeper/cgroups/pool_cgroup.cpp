#include "keeper/cgroups/pool_cgroup.hpp"

#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/memory.hpp"

namespace bulkhead::isolation {

Sample PoolCgroup::sample(const std::vector<std::pair<JobSample, std::string>>& jobs) const {
  Sample sample{.cgroup = spec.name};
  if (const auto& cpu = groups[Controller::cpu]) {
    const auto throttled = read_keyed(cpu->file("cpu.stat"), cpu->v2 ? "throttled_usec" : "throttled_time");
    if (throttled) sample.throttled = Duration(cpu->v2 ? *throttled : *throttled / 1000);
  }
  if (const auto& memory = groups[Controller::memory]) {
    sample.memory = read_number(memory->file(memory->v2 ? "memory.current" : "memory.usage_in_bytes"));
    if (spec.limits.memory) sample.reclaimable_memory = MemoryGroup{memory->path(), memory->v2}.use().reclaimable;
  }
  if (!tracking) return sample;

  sample.cpu = read_cpu_time(tracking->path());
  sample.cpu_stall = read_stall(tracking->file("cpu.pressure"));
  sample.memory_stall = read_stall(tracking->file("memory.pressure"));
  sample.io_stall = read_stall(tracking->file("io.pressure"));
  for (const auto& [job, slot] : jobs) {
    const auto used = read_cpu_time(slot);
    if (!used) continue;
    sample.jobs.push_back({job.job, job.slot, job.slot_made, *used});
    if (const auto stall = read_stall(slot + "/cpu.pressure")) sample.jobs.back().cpu_stall = stall->full;
  }
  return sample;
}

}  // namespace bulkhead::isolation
