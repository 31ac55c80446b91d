// The queue is full, and goes on rejecting jobs.
#include "alerts/rule.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::alerts {
namespace {

Verdict judge_saturation(const Subject& subject) { return judge_episode(subject, subject.evidence.rejecting); }

Description describe_saturation(const Subject& subject) {
  const policy::Episode& rejecting = subject.evidence.rejecting;
  return {{text("it has rejected {} in {} because its queue of {} is full", count_of(rejecting.moments(), "job"),
                format_duration(subject.now - rejecting.first()), subject.pool.queue()),
           text("slow the callers down, or make room with `bulkhead resize {} --concurrency N --queue N`",
                subject.pool.name())}};
}

}  // namespace

const Rule kSaturation{judge_saturation, describe_saturation};

}  // namespace bulkhead::alerts
