#include "core/policy/breaker.hpp"

namespace bulkhead::policy {
namespace {

// Results leave the window in this many steps, which bounds its memory at any rate of jobs.
constexpr int kBuckets = 100;

}  // namespace

void Breaker::configure(const std::optional<BreakerSpec>& spec) {
  if (!spec) *this = Breaker();
  if (spec_ != spec) probes_ = {};
  spec_ = spec;
}

bool Breaker::too_many(std::uint64_t failures, std::uint64_t results) const {
  return failures * 100 >= spec_->failure_rate * results;
}

void Breaker::record(Verdict verdict, Instant started, Instant now) {
  if (!spec_ || circuit_ != Circuit::closed || started < closed_at_) return;
  // Hangs come slowly. A busy past would outweigh them in the window, and in a quiet pool they would not fill it.
  if (verdict == Verdict::success) hangs_ = 0;
  if (verdict == Verdict::hang) ++hangs_;
  if (hangs_ >= spec_->min_jobs) {
    opened_by_ = {hangs_, hangs_};
    return open(now);
  }

  while (!window_.empty() && window_.front().start + spec_->window <= now) window_.pop_front();
  if (window_.empty() || window_.back().start + spec_->window / kBuckets < now) window_.push_back({now, {}});
  window_.back().tally.results += 1;
  window_.back().tally.failures += verdict == Verdict::success ? 0 : 1;

  Tally sum;
  for (const Bucket& bucket : window_) {
    sum.results += bucket.tally.results;
    sum.failures += bucket.tally.failures;
  }
  if (sum.results < spec_->min_jobs || !too_many(sum.failures, sum.results)) return;
  opened_by_ = sum;
  open(now);
}

unsigned Breaker::probes_wanted() const {
  if (circuit_ != Circuit::half_open) return 0;
  return spec_->probes - static_cast<unsigned>(std::min<std::uint64_t>(spec_->probes, probes_.results + probes_out_));
}

void Breaker::probe_started(Instant overdue) {
  ++probes_out_;
  deadline_ = overdue;
}

void Breaker::probe_withdrawn() {
  if (circuit_ != Circuit::half_open) return;
  if (probes_out_ > 0) --probes_out_;
  if (probes_out_ == 0) deadline_ = kNever;
}

void Breaker::probe_ended(bool failed, Instant now) {
  if (circuit_ == Circuit::closed) return;
  probe_withdrawn();
  probes_.results += 1;
  probes_.failures += failed ? 1 : 0;
  if (too_many(probes_.failures, spec_->probes)) {
    probes_ = {};
    open(now);
  } else if (probes_.results >= spec_->probes) {
    close(now);
  }
}

void Breaker::advance(Instant now) {
  if (now < deadline_) return;
  if (circuit_ == Circuit::half_open) return open(now);
  circuit_ = Circuit::half_open;
  half_open_since_ = now;
  deadline_ = kNever;
}

void Breaker::open(Instant now) {
  circuit_ = Circuit::open;
  deadline_ = now + spec_->open_for;
  probes_out_ = 0;
}

void Breaker::close(Instant now) {
  circuit_ = Circuit::closed;
  closed_at_ = now;
  deadline_ = kNever;
  window_.clear();
  hangs_ = 0;
  probes_ = {};
}

}  // namespace bulkhead::policy
