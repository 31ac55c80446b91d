#include "keeper/launch/agenda.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kSlice = 100us;

}  // namespace

void Agenda::run_slice() {
  const Instant began = clock_now();
  while (!entries_.empty() && entries_.begin()->first <= began) {
    Alarm& alarm = *entries_.begin()->second;
    const event::Task callback = alarm.callback_;
    alarm.cancel();
    callback();
    if (clock_now() >= began + kSlice) break;
  }
  if (!entries_.empty()) timer_.set(entries_.begin()->first);
}

void Alarm::set(Instant when) {
  if (entry_) agenda_->entries_.erase(*entry_);
  entry_ = agenda_->entries_.emplace(when, this);
  agenda_->timer_.set_no_later_than(when);
}

void Alarm::set_no_later_than(Instant when) {
  if (!entry_ || when < (*entry_)->first) set(when);
}

void Alarm::cancel() {
  if (!entry_) return;
  agenda_->entries_.erase(*entry_);
  entry_.reset();
  if (agenda_->entries_.empty()) agenda_->timer_.cancel();
}

std::optional<Instant> Alarm::when() const { return entry_ ? std::optional((*entry_)->first) : std::nullopt; }

}  // namespace bulkhead::keeper
