// What is due for the jobs of one pool, in the order of time.
//
// Each pool has one timer on the loop, and the loop serves timers in turn. So however much is due in one pool at once,
// another waits for one slice of it.
#pragma once

#include <map>
#include <optional>

#include "common/event/loop.hpp"

namespace bulkhead::keeper {

class Alarm;

class Agenda {
 public:
  explicit Agenda(event::Loop& loop) : timer_(loop, [this] { run_slice(); }) {}

 private:
  friend class Alarm;
  using Entries = std::multimap<Instant, Alarm*>;

  void run_slice();

  Entries entries_;
  event::Timer timer_;
};

// A timer on an agenda. Its callback may destroy it.
class Alarm {
 public:
  Alarm(std::shared_ptr<Agenda> agenda, event::Task callback)
      : agenda_(std::move(agenda)), callback_(std::move(callback)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { cancel(); }

  void set(Instant when);
  void set_after(Duration delay) { set(clock_now() + delay); }
  void set_no_later_than(Instant when);
  void cancel();

  [[nodiscard]] std::optional<Instant> when() const;

 private:
  friend class Agenda;

  std::shared_ptr<Agenda> agenda_;
  event::Task callback_;
  std::optional<Agenda::Entries::iterator> entry_;
};

}  // namespace bulkhead::keeper
