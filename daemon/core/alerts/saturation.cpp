// More comes than the pool serves: its full queue goes on rejecting jobs, or they go on expiring in it.
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/alerts/rule.hpp"

namespace bulkhead::alerts {
namespace {

Verdict judge_saturation(const Subject& subject) { return judge_episode(subject, subject.evidence.overflowing); }

Description describe_saturation(const Subject& subject) {
  const Evidence& evidence = subject.evidence;
  const std::uint64_t rejections = evidence.overflowing.moments() - evidence.expiries;
  const std::string time = format_duration(subject.now - evidence.overflowing.first());
  std::vector<std::string> causes;
  if (rejections > 0) {
    causes.push_back(text("it has rejected {} in {} because its queue of {} is full", count_of(rejections, "job"), time,
                          subject.pool.queue()));
  }
  if (evidence.expiries > 0)
    causes.push_back(text("{} expired in its queue in {}", count_of(evidence.expiries, "job"), time));
  return {{join(causes, ", and "),
           text("slow the callers down, or make room with `bulkhead resize {} --concurrency N --queue N`",
                subject.pool.name())}};
}

}  // namespace

const Rule kSaturation{judge_saturation, describe_saturation};

}  // namespace bulkhead::alerts
