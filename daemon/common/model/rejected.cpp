#include "common/model/rejected.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead {
namespace {

std::string cause_of(const Rejected& rejected) {
  switch (rejected.reason) {
    case Rejection::queue_full:
      if (rejected.queue == 0) return "it has no slot free, and no queue";
      if (rejected.queued_by_others == 0) return "its queue is full with " + count_of(rejected.queued, "job");
      return text("its queue is full with {}, {} of them yours", count_of(rejected.queued, "job"),
                  rejected.queued - rejected.queued_by_others);
    case Rejection::circuit_open:
      if (!rejected.open_for) return "its circuit is open, and is being probed";
      return "its circuit is open for another " + format_duration(*rejected.open_for);
    case Rejection::draining: return rejected.is_retiring ? "it is being removed" : "it is draining";
    case Rejection::degraded: return "it is degraded";
  }
  return "";
}

}  // namespace

std::string describe(const Rejected& rejected) {
  return text("rejected by pool '{}': {}{}", rejected.pool, cause_of(rejected),
              rejected.is_fallback_full ? "; its fallback has no slot free" : "");
}

}  // namespace bulkhead
