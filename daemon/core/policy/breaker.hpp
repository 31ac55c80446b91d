#pragma once

#include <deque>
#include <optional>

#include "common/model/pool_spec.hpp"

namespace bulkhead::policy {

// A pool's circuit breaker. Without a spec it stays closed.
class Breaker {
 public:
  enum class Verdict { success, failure, hang };

  struct Tally {
    std::uint64_t results = 0;
    std::uint64_t failures = 0;
  };

  void configure(const std::optional<BreakerSpec>& spec);

  // The result of a job that began at `started` and was no probe.
  void record(Verdict verdict, Instant started, Instant now);

  [[nodiscard]] unsigned probes_wanted() const;

  // A probe that has not ended by `overdue` opens the circuit again. Its result still counts when it comes, or a pool
  // of long jobs could never close it.
  void probe_started(Instant overdue);
  void probe_ended(bool failed, Instant now);
  void probe_withdrawn();

  void advance(Instant now);

  [[nodiscard]] Circuit circuit() const { return circuit_; }
  [[nodiscard]] Instant deadline() const { return deadline_; }
  [[nodiscard]] bool is_being_probed() const { return probes_out_ > 0; }
  [[nodiscard]] Instant half_open_since() const { return half_open_since_; }
  [[nodiscard]] const Tally& opened_by() const { return opened_by_; }

 private:
  struct Bucket {
    Instant start;
    Tally tally;
  };

  [[nodiscard]] bool too_many(std::uint64_t failures, std::uint64_t results) const;
  void open(Instant now);
  void close(Instant now);

  std::optional<BreakerSpec> spec_;
  Circuit circuit_ = Circuit::closed;
  Instant closed_at_ = Instant::min();
  Instant half_open_since_;
  Instant deadline_ = kNever;
  std::deque<Bucket> window_;
  unsigned hangs_ = 0;  // Since the last success.
  Tally opened_by_;
  Tally probes_;
  unsigned probes_out_ = 0;
};

}  // namespace bulkhead::policy
