#include "cli/inspect/palette.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

// Okabe and Ito's colours, which stay apart for the colour-blind.
constexpr std::array kBatchColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442"};
constexpr const char* kOtherBatches = "#8c6d46";
constexpr const char* kNoBatch = "#9aa0a6";

bool is_called_off(Outcome outcome) {
  return outcome == Outcome::cancelled || outcome == Outcome::skipped || outcome == Outcome::expired ||
         outcome == Outcome::rejected;
}

}  // namespace

Palette::Palette(const std::vector<const api::Job*>& jobs) {
  std::map<JobId, Batch> batches;
  for (const api::Job* job : jobs) {
    if (job->batch) ++batches.try_emplace(*job->batch, Batch{*job->batch, job}).first->second.jobs;
  }
  for (const auto& [id, batch] : batches) largest_.push_back(batch);
  std::ranges::stable_sort(largest_, std::greater(), &Batch::jobs);
  largest_.resize(std::min(largest_.size(), kBatchColours.size()));
  other_batches_ = batches.size() - largest_.size();
}

const char* Palette::colour_of_batch(JobId batch) const {
  if (batch == 0) return kNoBatch;
  const auto named = std::ranges::find(largest_, batch, &Batch::id);
  return named == largest_.end() ? kOtherBatches : kBatchColours.at(named - largest_.begin());
}

const char* Palette::colour_of_outcome(const api::Job& job) {
  if (!job.outcome || job.outcome == Outcome::succeeded) return nullptr;
  return is_called_off(*job.outcome) ? kCalledOff : kFailed;
}

std::vector<Palette::Key> Palette::legend() const {
  std::vector<Key> keys;
  for (const Batch& batch : largest_) {
    keys.push_back({colour_of_batch(batch.id), text("batch {}: {} like {}", batch.id, count_of(batch.jobs, "job"),
                                                    shorten(batch.first->command.value_or("-"), 16))});
  }
  if (other_batches_ > 0) {
    keys.push_back({kOtherBatches, text("{} other {}", other_batches_, other_batches_ == 1 ? "batch" : "batches")});
  }
  keys.insert(keys.end(), {{kNoBatch, "not in a batch"},
                           {kFailed, "failed"},
                           {kCalledOff, "cancelled, skipped, expired or rejected"},
                           {kAlert, "an alert"}});
  return keys;
}

std::string_view verdict_on(Outcome outcome) {
  return outcome == Outcome::succeeded || is_called_off(outcome) ? name_of(outcome) : "failed";
}

}  // namespace bulkhead::client
