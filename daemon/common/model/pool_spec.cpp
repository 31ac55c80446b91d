#include "common/model/pool_spec.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead {

std::string Limits::describe_memory() const {
  std::vector<std::string> parts;
  if (memory) parts.push_back("memory " + format_size(*memory));
  if (job_memory) parts.push_back("job_memory " + format_size(*job_memory));
  return join(parts, " and ");
}

std::string Limits::describe_io() const {
  std::vector<std::string> disks;
  for (const DiskLimit& disk : io_max) {
    std::vector<std::string> rates;
    if (disk.read) rates.push_back("read " + format_size(*disk.read));
    if (disk.write) rates.push_back("write " + format_size(*disk.write));
    if (disk.read_iops) rates.push_back(text("read_iops {}", *disk.read_iops));
    if (disk.write_iops) rates.push_back(text("write_iops {}", *disk.write_iops));
    disks.push_back(text("{} ({})", printable(disk.path), join(rates, ", ")));
  }
  return "io_max " + join(disks, " and ");
}

const ResourceSpec* PoolSpec::find_resource(std::string_view resource) const {
  const auto found = std::ranges::find(resources, resource, &ResourceSpec::name);
  return found == resources.end() ? nullptr : &*found;
}

}  // namespace bulkhead
