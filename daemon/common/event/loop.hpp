// The event loop, with owners for its sources. A callback may destroy any source, its own too.
//
// Timers, signals and the watchdog are sd-event's. Descriptors are not, because sd-event makes a system call for each
// event and cannot tell when none is left, which an IdleCallback needs to know.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common/base/time.hpp"
#include "common/os/background.hpp"
#include "common/os/fd.hpp"

struct sd_event;
struct sd_event_source;

namespace bulkhead::event {

using os::Task;
class Watch;
class IdleCallback;

class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  void run();
  void quit() { running_ = false; }

  // Pings systemd's watchdog while the loop turns, if the unit asks for that.
  void feed_watchdog();

  // The longest that it has gone without looking at its descriptors, in the last one to two minutes.
  [[nodiscard]] Duration longest_turn() const;

  // Runs `task` after every callback. What it defers makes it run again.
  void after_each_callback(Task task) { after_each_callback_ = std::move(task); }

  // Runs `task` when the present callback has returned.
  void later(Task task) { deferred_.push_back(std::move(task)); }

  // Destroys `task` then, without running it.
  void discard(Task task) { discarded_.push_back(std::move(task)); }

  // The one method that other threads may call.
  void post(Task task);

  // Runs `work` on `thread`, then `done` here, with the result if there is one.
  template <class Work, class Done>
  void offload(os::Background& thread, Work work, Done done) {
    offload(thread, {}, std::move(work), std::move(done));
  }

  template <class Work, class Done>
  void offload(os::Background& thread, const std::string& lane, Work work, Done done) {
    // What `done` holds must be released here, so it travels behind a pointer: moving a lambda copies its const
    // captures.
    thread.post(lane, [this, work = std::move(work), done = std::make_shared<Done>(std::move(done))]() mutable {
      if constexpr (std::is_void_v<decltype(work())>) {
        work();
        post([done = std::move(done)] { (*done)(); });
      } else {
        auto result = std::make_shared<decltype(work())>(work());
        post([done = std::move(done), result = std::move(result)]() { (*done)(std::move(*result)); });
      }
    });
  }

 private:
  friend class Watch;
  friend class IdleCallback;
  friend class Timer;
  friend class SignalWatch;

  bool turn();
  void note_turn(Instant ended);
  void run_idle_callbacks();
  void run_deferred();
  void run_posted();

  sd_event* event_ = nullptr;
  os::Fd epoll_;
  std::span<epoll_event> unserved_;  // In this turn.
  bool sd_event_is_due_ = true;      // It may have something to dispatch, or a timer to arm.
  std::unique_ptr<Watch> sd_event_watch_;

  Instant turn_began_;
  std::array<Duration, 2> longest_turns_{};  // In the minute `turns_minute_`, and in the one before.
  std::int64_t turns_minute_ = 0;

  bool running_ = true;
  Task after_each_callback_;
  std::vector<Task> deferred_;
  std::vector<Task> discarded_;
  std::vector<IdleCallback*> idle_callbacks_;
  Instant idle_callbacks_due_;

  std::mutex mutex_;
  std::vector<Task> posted_;
  os::Fd doorbell_;
  std::unique_ptr<Watch> doorbell_watch_;
};

struct SourceDeleter {
  void operator()(sd_event_source* source) const;
};

using Source = std::unique_ptr<sd_event_source, SourceDeleter>;

// Calls back with the epoll events of a descriptor, which must outlive it.
class Watch {
 public:
  using Callback = std::function<void(std::uint32_t events)>;

  Watch(Loop& loop, int fd, std::uint32_t events, Callback callback);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void set_events(std::uint32_t events);

 private:
  friend class Loop;

  void control(int operation);
  void dispatch(std::uint32_t ready);

  Loop& loop_;
  int fd_;
  std::uint32_t events_;
  std::shared_ptr<Callback> callback_;
};

// Calls back when the loop has nothing else to do, or else after the first turn that ends 100 µs later. What several of
// them send then wakes another CPU once, which costs more than the sending.
class IdleCallback {
 public:
  IdleCallback(Loop& loop, Task callback) : loop_(loop), callback_(std::move(callback)) {}
  IdleCallback(const IdleCallback&) = delete;
  IdleCallback& operator=(const IdleCallback&) = delete;
  ~IdleCallback();

  void await();

 private:
  friend class Loop;

  Loop& loop_;
  Task callback_;  // It must not destroy the IdleCallback.
  bool awaited_ = false;
};

class Timer {
 public:
  Timer(Loop& loop, Task callback);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() = default;

  void set(Instant when);
  void set_after(Duration delay) { set(clock_now() + delay); }

  // Fires at `when` or before. Setting the kernel's timer costs more than a call that comes early now and then.
  void set_no_later_than(Instant when);

  void cancel() { set(kNever); }
  [[nodiscard]] bool is_set() const { return when_ != kNever; }

 private:
  Loop& loop_;
  std::shared_ptr<Task> callback_;
  Instant when_ = kNever;
  Source source_;
};

// The signal must be blocked in every thread.
class SignalWatch {
 public:
  SignalWatch(Loop& loop, int signal, Task callback);
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch() = default;

 private:
  Task callback_;
  Source source_;
};

}  // namespace bulkhead::event
