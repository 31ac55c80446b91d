// The breaker is open, or is being probed.
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/alerts/rule.hpp"

namespace bulkhead::alerts {
namespace {

// Only a probe closes the circuit, and an idle pool has none. Nobody suffers from that.
Verdict judge_open_circuit(const Subject& subject) {
  const policy::Breaker& breaker = subject.pool.breaker;
  if (breaker.circuit() != Circuit::half_open) return {breaker.circuit() == Circuit::open};
  if (!subject.is_raised || breaker.is_being_probed()) return {subject.is_raised};
  const Instant idle_at = breaker.half_open_since() + subject.pool.spec().breaker->open_for;
  return subject.now < idle_at ? Verdict{true, idle_at} : Verdict();
}

Description describe_open_circuit(const Subject& subject) {
  const policy::Breaker& breaker = subject.pool.breaker;
  const std::string state = breaker.circuit() == Circuit::open
                                ? text("it is probed in {}", format_duration(breaker.deadline() - subject.now))
                            : breaker.is_being_probed() ? "it is being probed"
                                                        : "the next job probes it";
  return {{text("its circuit opened after {} of {} failed; {}", breaker.opened_by().failures,
                count_of(breaker.opened_by().results, "job"), state),
           text("mend what the jobs depend on (`bulkhead list --all -p {}` shows them); it closes by itself",
                subject.pool.name())}};
}

}  // namespace

const Rule kOpenCircuit{judge_open_circuit, describe_open_circuit};

}  // namespace bulkhead::alerts
