#include "core/wording/results.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::wording {

std::optional<std::string> reason_for(const JobResult& result) {
  if (!result.fallback) return result.ending.reason.empty() ? std::nullopt : std::optional(result.ending.reason);
  const std::string& trouble = result.fallback->reason;
  return text("{}; {}", describe(result.ending),
              trouble.empty() ? "the fallback answered" : "then its fallback: " + trouble);
}

std::optional<std::string> note_for(const JobResult& result) {
  std::vector<std::string> remarks = result.cuts;
  if (result.usage.output_failure) remarks.push_back(*result.usage.output_failure);
  if (result.usage.leftovers) remarks.push_back(result.usage.leftovers->description);
  return remarks.empty() ? std::nullopt : std::optional(join(remarks, "; "));
}

std::string describe_end(const FinishedJob& job, const Reader& reader) {
  const JobResult& result = job.result;
  const bool in_full = reader.sees_all_of(job.record);
  const Outcome outcome = result.ending.outcome;
  const bool may_quote = outcome == Outcome::not_started || outcome == Outcome::failed || result.fallback;
  const std::string plain = outcome == Outcome::succeeded ? "succeeded" : describe(result.ending);
  const auto reason = reason_for(result);
  const std::string how =
      reason && may_quote && !in_full ? text("ended as {}", name_of(outcome)) : reason.value_or(plain);
  std::string line = text("job {}: {}", job.record.id, how);
  if (result.attempts > 1) line += text(" (attempt {})", result.attempts);
  if (const auto note = note_for(result); note && in_full) line += "; " + *note;
  const unsigned ended = result.usage.leftovers.value_or(Leftovers()).count;
  if (ended > 0 && !in_full) line += "; " + count_of(ended, "leftover") + " ended";
  return line;
}

std::string explain_end(const FinishedJob& job, const Reader& reader) {
  const JobResult& result = job.result;
  if (!result.ran) return text("{}; it had waited {}", describe_end(job, reader), format_duration(result.waited));
  const auto& cpu = result.usage.cpu;
  const char* scope = result.launches() > 1 ? " in all its attempts" : "";
  return text("{}; it waited {} and ran {}{}", describe_end(job, reader), format_duration(result.waited),
              format_duration(*result.ran), cpu ? text(", using {} of CPU{}", format_duration(*cpu), scope) : "");
}

}  // namespace bulkhead::wording
