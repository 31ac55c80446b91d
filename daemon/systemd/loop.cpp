#include "systemd/loop.hpp"

#include <sys/eventfd.h>
#include <systemd/sd-event.h>

#include "base/invariant.hpp"

namespace bulkhead::sd {
namespace {

// These calls fail only for want of memory, or if we misuse them.
void must(int result) { INVARIANT(result >= 0); }

}  // namespace

Loop::Loop() : doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  must(::sd_event_new(&event_));
  doorbell_watch_ = std::make_unique<Watch>(*this, doorbell_.get(), EPOLLIN, [this](std::uint32_t) { run_posted(); });
}

Loop::~Loop() { ::sd_event_unref(event_); }

void Loop::run() {
  for (run_deferred(); running_; run_deferred()) must(::sd_event_run(event_, UINT64_MAX));
}

void Loop::feed_watchdog() { must(::sd_event_set_watchdog(event_, 1)); }

void Loop::post(Task task) {
  bool first = false;
  {
    const std::lock_guard lock(mutex_);
    first = posted_.empty();
    posted_.push_back(std::move(task));
  }
  if (first) ::eventfd_write(doorbell_.get(), 1);
}

void Loop::run_deferred() {
  // By index, since a task may add others.
  for (std::size_t index = 0; index < deferred_.size(); ++index) {  // NOLINT(modernize-loop-convert)
    std::exchange(deferred_[index], nullptr)();
  }
  deferred_.clear();
}

void Loop::run_posted() {
  eventfd_t rings = 0;
  ::eventfd_read(doorbell_.get(), &rings);
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(posted_);
  }
  for (const Task& task : tasks) {
    task();
    run_deferred();
  }
}

void SourceDeleter::operator()(sd_event_source* source) const { ::sd_event_source_disable_unref(source); }

Watch::Watch(Loop& loop, int fd, std::uint32_t events, Callback callback)
    : callback_(std::make_shared<Callback>(std::move(callback))) {
  const auto dispatch = [](sd_event_source*, int, std::uint32_t ready, void* self) noexcept {
    const auto held = static_cast<Watch*>(self)->callback_;
    (*held)(ready);
    return 0;
  };
  sd_event_source* source = nullptr;
  must(::sd_event_add_io(loop.get(), &source, fd, events, dispatch, this));
  source_.reset(source);
}

void Watch::set_events(std::uint32_t events) { must(::sd_event_source_set_io_events(source_.get(), events)); }

Timer::Timer(Loop& loop, Task callback) : callback_(std::make_shared<Task>(std::move(callback))) {
  const auto dispatch = [](sd_event_source*, std::uint64_t, void* self) noexcept {
    auto* timer = static_cast<Timer*>(self);
    timer->when_ = kNever;
    const auto held = timer->callback_;
    (*held)();
    return 0;
  };
  constexpr std::uint64_t kAccuracyMicroseconds = 1;  // The default is 250 ms.
  sd_event_source* source = nullptr;
  must(::sd_event_add_time(loop.get(), &source, CLOCK_MONOTONIC, UINT64_MAX, kAccuracyMicroseconds, dispatch, this));
  source_.reset(source);
}

void Timer::set(Instant when) {
  if (std::exchange(when_, when) == when) return;
  const std::uint64_t microseconds = when == kNever ? UINT64_MAX : std::max(when.time_since_epoch(), 1us).count();
  must(::sd_event_source_set_time(source_.get(), microseconds));
  must(::sd_event_source_set_enabled(source_.get(), SD_EVENT_ONESHOT));
}

void Timer::set_no_later_than(Instant when) {
  if (when < when_) set(when);
}

SignalWatch::SignalWatch(Loop& loop, int signal, Task callback) : callback_(std::move(callback)) {
  const auto dispatch = [](sd_event_source*, const signalfd_siginfo*, void* self) noexcept {
    static_cast<SignalWatch*>(self)->callback_();
    return 0;
  };
  sd_event_source* source = nullptr;
  must(::sd_event_add_signal(loop.get(), &source, signal, dispatch, this));
  source_.reset(source);
}

}  // namespace bulkhead::sd
