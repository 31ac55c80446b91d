#include "common/event/loop.hpp"

#include <sys/eventfd.h>
#include <systemd/sd-event.h>

#include <algorithm>
#include <array>

#include "common/base/invariant.hpp"
#include "common/os/direct.hpp"

namespace bulkhead::event {
namespace {

constexpr std::size_t kMostEventsInATurn = 32;
constexpr Duration kLongestWaitForIdle = 100us;

// These calls fail only for want of memory, or if we misuse them.
void must(int result) { INVARIANT(result >= 0); }

}  // namespace

Loop::Loop() : epoll_(::epoll_create1(EPOLL_CLOEXEC)), doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  must(::sd_event_new(&event_));
  sd_event_watch_ = std::make_unique<Watch>(*this, ::sd_event_get_fd(event_), EPOLLIN,
                                            [this](std::uint32_t) { sd_event_is_due_ = true; });
  doorbell_watch_ = std::make_unique<Watch>(*this, doorbell_.get(), EPOLLIN, [this](std::uint32_t) { run_posted(); });
}

Loop::~Loop() {
  sd_event_watch_.reset();
  ::sd_event_unref(event_);
}

void Loop::run() {
  for (run_deferred(); running_;) {
    const bool busy = turn();
    if (!idle_callbacks_.empty() && (!busy || clock_now() >= idle_callbacks_due_)) run_idle_callbacks();
    note_turn(clock_now());
  }
  while (!idle_callbacks_.empty()) run_idle_callbacks();
}

void Loop::note_turn(Instant ended) {
  const std::int64_t minute = ended.time_since_epoch() / 1min;
  if (minute != turns_minute_) longest_turns_ = {0s, minute == turns_minute_ + 1 ? longest_turns_[0] : 0s};
  turns_minute_ = minute;
  longest_turns_[0] = std::max(longest_turns_[0], ended - turn_began_);
}

Duration Loop::longest_turn() const {
  const std::int64_t minutes_ago = clock_now().time_since_epoch() / 1min - turns_minute_;
  if (minutes_ago == 0) return std::max(longest_turns_[0], longest_turns_[1]);
  return minutes_ago == 1 ? longest_turns_[0] : 0s;
}

// Whether any descriptor was ready.
bool Loop::turn() {
  std::array<epoll_event, kMostEventsInATurn> ready;  // NOLINT(*-member-init)
  const int count = os::direct::epoll_wait(epoll_.get(), ready, sd_event_is_due_ || !idle_callbacks_.empty() ? 0 : -1);
  INVARIANT(count >= 0 || errno == EINTR);
  turn_began_ = clock_now();
  for (unserved_ = std::span(ready).first(std::max(count, 0)); !unserved_.empty(); unserved_ = unserved_.subspan(1)) {
    const epoll_event& event = unserved_.front();
    if (running_ && event.data.ptr != nullptr) static_cast<Watch*>(event.data.ptr)->dispatch(event.events);
    run_deferred();
  }
  if (running_ && std::exchange(sd_event_is_due_, false)) {
    const int dispatched = ::sd_event_run(event_, 0);
    must(dispatched);
    if (dispatched > 0) sd_event_is_due_ = true;
    run_deferred();
  }
  return count > 0;
}

void Loop::run_idle_callbacks() {
  // NOLINTNEXTLINE(modernize-loop-convert): it may grow.
  for (std::size_t index = 0; index < idle_callbacks_.size(); ++index) {
    if (IdleCallback* idle_callback = idle_callbacks_[index]) {
      idle_callback->awaited_ = false;
      idle_callbacks_[index] = nullptr;
      idle_callback->callback_();
    }
  }
  idle_callbacks_.clear();
  run_deferred();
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
  if (after_each_callback_) after_each_callback_();
  while (!deferred_.empty() || !discarded_.empty()) {
    for (std::size_t index = 0; index < deferred_.size(); ++index) {  // NOLINT(modernize-loop-convert): it may grow.
      std::exchange(deferred_[index], nullptr)();
    }
    deferred_.clear();
    while (!discarded_.empty()) {
      const Task last = std::move(discarded_.back());
      discarded_.pop_back();
    }
    if (after_each_callback_) after_each_callback_();
  }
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
    : loop_(loop), fd_(fd), events_(events), callback_(std::make_shared<Callback>(std::move(callback))) {
  control(EPOLL_CTL_ADD);
}

Watch::~Watch() {
  control(EPOLL_CTL_DEL);
  for (epoll_event& event : loop_.unserved_) {
    if (event.data.ptr == this) event.data.ptr = nullptr;
  }
}

void Watch::set_events(std::uint32_t events) {
  if (std::exchange(events_, events) != events) control(EPOLL_CTL_MOD);
}

void Watch::control(int operation) {
  epoll_event event{.events = events_, .data = {.ptr = this}};
  must(::epoll_ctl(loop_.epoll_.get(), operation, fd_, &event));
}

void Watch::dispatch(std::uint32_t ready) {
  ready &= events_ | EPOLLHUP | EPOLLERR;  // An earlier callback of this turn may have changed them.
  const auto held = callback_;
  if (ready != 0) (*held)(ready);
}

IdleCallback::~IdleCallback() {
  if (awaited_) std::ranges::replace(loop_.idle_callbacks_, this, nullptr);
}

void IdleCallback::await() {
  if (std::exchange(awaited_, true)) return;
  if (loop_.idle_callbacks_.empty()) loop_.idle_callbacks_due_ = clock_now() + kLongestWaitForIdle;
  loop_.idle_callbacks_.push_back(this);
}

Timer::Timer(Loop& loop, Task callback) : loop_(loop), callback_(std::make_shared<Task>(std::move(callback))) {
  const auto dispatch = [](sd_event_source*, std::uint64_t, void* self) noexcept {
    auto* timer = static_cast<Timer*>(self);
    timer->when_ = kNever;
    const auto held = timer->callback_;
    (*held)();
    return 0;
  };
  constexpr std::uint64_t kAccuracyMicroseconds = 1;  // The default is 250 ms.
  sd_event_source* source = nullptr;
  must(::sd_event_add_time(loop.event_, &source, CLOCK_MONOTONIC, UINT64_MAX, kAccuracyMicroseconds, dispatch, this));
  source_.reset(source);
}

void Timer::set(Instant when) {
  if (std::exchange(when_, when) == when) return;
  const std::uint64_t microseconds = when == kNever ? UINT64_MAX : std::max(when.time_since_epoch(), 1us).count();
  must(::sd_event_source_set_time(source_.get(), microseconds));
  must(::sd_event_source_set_enabled(source_.get(), SD_EVENT_ONESHOT));
  loop_.sd_event_is_due_ = true;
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
  must(::sd_event_add_signal(loop.event_, &source, signal, dispatch, this));
  source_.reset(source);
}

}  // namespace bulkhead::event
