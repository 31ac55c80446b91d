#include "keeper/output/results.hpp"

namespace bulkhead::keeper {

saved::HeldResult HeldResult::save() const {
  saved::HeldResult saved{ended};
  for (const os::SharedFd& file : files) saved.files.push_back({file.get()});
  return saved;
}

HeldResult HeldResult::restore(const saved::HeldResult& saved) {
  HeldResult result{saved.ended};
  for (const saved::Descriptor& file : saved.files) {
    result.files.push_back(os::SharedFd::foreign(os::Fd(file.number), nullptr));
  }
  return result;
}

void Results::hold(HeldResult result) {
  const JobId id = result.ended.id;
  drop(id);
  bytes_of_notes_ += result.ended.note.size();
  results_.emplace(id, std::move(result));
}

void Results::drop(JobId id) {
  const auto result = results_.find(id);
  if (result == results_.end()) return;
  bytes_of_notes_ -= result->second.ended.note.size();
  results_.erase(result);
}

}  // namespace bulkhead::keeper
