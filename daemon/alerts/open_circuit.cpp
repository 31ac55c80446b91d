// The breaker is open, or is being probed.
#include "alerts/rule.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::alerts {
namespace {

Verdict judge_open_circuit(const Subject& subject) { return {subject.pool.breaker.circuit() != Circuit::closed}; }

Description describe_open_circuit(const Subject& subject) {
  const policy::Breaker& breaker = subject.pool.breaker;
  const std::string state = breaker.circuit() == Circuit::open
                                ? text("it is probed in {}", format_duration(breaker.deadline() - subject.now))
                                : "it is being probed";
  return {{text("its circuit opened after {} of {} failed; {}", breaker.opened_by().failures,
                count_of(breaker.opened_by().results, "job"), state),
           text("mend what the jobs depend on (`bulkhead list --all -p {}` shows them); it closes by itself",
                subject.pool.name())}};
}

}  // namespace

const Rule kOpenCircuit{judge_open_circuit, describe_open_circuit};

}  // namespace bulkhead::alerts
