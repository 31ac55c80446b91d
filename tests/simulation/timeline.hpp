// The time and the chance of one simulated world.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>

#include "core/lifecycle/events.hpp"

namespace bulkhead::simulation {

using Task = std::function<void()>;

class Timeline {
 public:
  explicit Timeline(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] WallTime wall() const { return WallTime(now_.time_since_epoch() + 24h); }
  [[nodiscard]] lifecycle::Now both() const { return {now_, wall()}; }

  void at(Instant when, Task task) { tasks_.emplace(when, std::move(task)); }
  void after(Duration delay, Task task) { at(now_ + delay, std::move(task)); }

  // Whether there was anything left to do.
  bool run_next() {
    if (tasks_.empty()) return false;
    const auto next = tasks_.extract(tasks_.begin());
    now_ = std::max(now_ + 1us, next.key());
    next.mapped()();
    return true;
  }

  unsigned below(std::size_t bound) { return static_cast<unsigned>(random_() % bound); }
  bool one_in(unsigned chances) { return below(chances) == 0; }
  Duration a_while() { return 100ms * below(30); }

  // Mostly short, but now and then long enough for much else to happen.
  Duration latency() { return one_in(12) ? 10ms * below(80) : 100us * below(30); }

 private:
  std::mt19937_64 random_;
  Instant now_{1h};
  std::multimap<Instant, Task> tasks_;
};

// Delivers in order, each after a latency.
class Wire {
 public:
  explicit Wire(Timeline& time) : time_(time) {}

  void send(Task message) {
    last_ = std::max(last_, time_.now() + time_.latency());
    under_way_.push_back(std::move(message));
    time_.at(last_, [this, number = ++sent_] {
      if (number + under_way_.size() > sent_) deliver_next();
    });
  }

  // What is under way is lost.
  void cut() { under_way_.clear(); }

  // Some of what is under way arrives at once, and the rest is lost.
  void drain_some() {
    for (unsigned count = time_.below(under_way_.size() + 1); count > 0; --count) deliver_next();
    cut();
  }

 private:
  void deliver_next() {
    const Task message = std::move(under_way_.front());
    under_way_.pop_front();
    message();
  }

  Timeline& time_;
  std::deque<Task> under_way_;
  Instant last_;
  std::uint64_t sent_ = 0;
};

}  // namespace bulkhead::simulation
