#include "common/model/cpu_set.hpp"

#include <algorithm>
#include <bitset>
#include <iterator>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead {

CpuSet::CpuSet(std::vector<unsigned> numbers) : cpus(std::move(numbers)) {
  std::ranges::sort(cpus);
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
}

Result<CpuSet> CpuSet::parse(std::string_view list) {
  std::bitset<kLimit> seen;
  CpuSet set;
  for (const std::string_view range : split(trim(list), ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer<unsigned>(trim(range.substr(0, dash)));
    const auto last = dash == std::string::npos ? first : parse_integer<unsigned>(trim(range.substr(dash + 1)));
    if (!first || !last) return fail("{} is not a list of CPUs such as 2 or 0-3,8", in_quotes(list));
    if (*first > *last) return fail("the range {} runs backwards", in_quotes(range));
    if (*last >= kLimit) return fail("there is no CPU {}", *last);
    for (unsigned cpu = *first; cpu <= *last; ++cpu) {
      if (!seen[cpu]) set.cpus.push_back(cpu);
      seen.set(cpu);
    }
  }
  std::ranges::sort(set.cpus);
  return set;
}

std::string CpuSet::to_string() const {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    ranges.push_back(first == last ? text("{}", cpus[first]) : text("{}-{}", cpus[first], cpus[last]));
  }
  return join(ranges, ",");
}

CpuSet CpuSet::operator|(const CpuSet& other) const {
  CpuSet result;
  std::ranges::set_union(cpus, other.cpus, std::back_inserter(result.cpus));
  return result;
}

CpuSet CpuSet::operator&(const CpuSet& other) const {
  CpuSet result;
  std::ranges::set_intersection(cpus, other.cpus, std::back_inserter(result.cpus));
  return result;
}

CpuSet CpuSet::operator-(const CpuSet& other) const {
  CpuSet result;
  std::ranges::set_difference(cpus, other.cpus, std::back_inserter(result.cpus));
  return result;
}

}  // namespace bulkhead
