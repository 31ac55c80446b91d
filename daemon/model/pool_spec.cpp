#include "model/pool_spec.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead {

std::string Limits::describe_memory() const {
  std::vector<std::string> parts;
  if (memory) parts.push_back("memory " + format_size(*memory));
  if (job_memory) parts.push_back("job_memory " + format_size(*job_memory));
  return join(parts, " and ");
}

const ResourceSpec* PoolSpec::find_resource(std::string_view resource) const {
  const auto found = std::ranges::find(resources, resource, &ResourceSpec::name);
  return found == resources.end() ? nullptr : &*found;
}

}  // namespace bulkhead
