#include "core/policy/agenda.hpp"

namespace bulkhead::policy {

void Agenda::add(Pool& pool) {
  if (pool.is_listed_) return;
  pool.is_listed_ = true;
  listed_.push_back(&pool);
}

// Waking early does no harm, and the time changes with every start.
void Agenda::wake_at(Pool& pool, Instant when) {
  if (when == pool.wake_at_ || (when > pool.wake_at_ && when != kNever)) return;
  wakes_.erase({pool.wake_at_, &pool});
  pool.wake_at_ = when;
  if (when != kNever) wakes_.emplace(when, &pool);
}

void Agenda::ring(Instant now) {
  while (deadline() <= now) {
    Pool& pool = *wakes_.begin()->second;
    wake_at(pool, kNever);
    add(pool);
  }
}

Pool* Agenda::open_next() {
  if (listed_.empty()) return nullptr;
  Pool* pool = listed_.front();
  listed_.pop_front();
  return pool;
}

bool Agenda::has_steps(Pool& pool) const {
  if (pool.round_ != round_) pool.steps_left_ = kStepsInARound;
  pool.round_ = round_;
  return pool.steps_left_ > 0;
}

void Agenda::close(Pool& pool) {
  pool.is_listed_ = false;
  std::erase(postponed_, &pool);
}

void Agenda::postpone(Pool& pool) {
  close(pool);
  postponed_.push_back(&pool);
}

void Agenda::take_up_postponed() {
  for (Pool* pool : postponed_) add(*pool);
}

}  // namespace bulkhead::policy
