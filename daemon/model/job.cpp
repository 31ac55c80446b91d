#include "model/job.hpp"

#include <numeric>

#include "base/text.hpp"

namespace bulkhead {

void Usage::add_log(unsigned launch, const Usage& other) {
  while (earlier_logs.size() + 1 < launch)
    earlier_logs.push_back(logged_by(static_cast<unsigned>(earlier_logs.size()) + 1));
  output_bytes += other.output_bytes;
  output_dropped += other.output_dropped;
}

void Usage::add_leftovers(const Usage& other) {
  constexpr std::size_t kLongestDescription = 2000;
  if (!other.leftovers) return;
  if (!leftovers) {
    leftovers = other.leftovers;
    return;
  }
  leftovers->count += other.leftovers->count;
  leftovers->description = shorten(
      text("{}; in an earlier attempt, {}", other.leftovers->description, leftovers->description), kLongestDescription);
}

std::uint64_t Usage::logged_by(unsigned launch) const {
  if (launch == 0 || launch > earlier_logs.size() + 1) return 0;
  if (launch <= earlier_logs.size()) return earlier_logs[launch - 1];
  return output_bytes - std::accumulate(earlier_logs.begin(), earlier_logs.end(), std::uint64_t{0});
}

}  // namespace bulkhead
