#include "keeper/lines.hpp"

#include <algorithm>

namespace bulkhead::keeper {

void Lines::remove(JobId batch, JobId item) {
  std::deque<JobId>& line = lines_.at(batch);
  line.erase(std::ranges::find(line, item));
  if (line.empty()) lines_.erase(batch);
}

std::optional<JobId> Lines::first_of(JobId batch) const {
  const auto line = lines_.find(batch);
  return line == lines_.end() ? std::nullopt : std::optional(line->second.front());
}

std::size_t Lines::length_of(JobId batch) const {
  const auto line = lines_.find(batch);
  return line == lines_.end() ? 0 : line->second.size();
}

std::optional<JobId> Lines::any_batch() const {
  return lines_.empty() ? std::nullopt : std::optional(lines_.begin()->first);
}

}  // namespace bulkhead::keeper
