// sd-event, with owners for its sources. A callback may destroy its own source.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/time.hpp"
#include "os/background.hpp"
#include "os/fd.hpp"

struct sd_event;
struct sd_event_source;

namespace bulkhead::sd {

using os::Task;
class Watch;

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

  // Runs `task` when the present callback has returned.
  void later(Task task) { deferred_.push_back(std::move(task)); }

  // The one method that other threads may call.
  void post(Task task);

  // Runs `work` on `thread`, then `done` here, with the result if there is one.
  template <class Work, class Done>
  void offload(os::Background& thread, Work work, Done done) {
    // `done` moves on, so that what it holds is released on this thread.
    thread.post([this, work = std::move(work), done = std::move(done)]() mutable {
      if constexpr (std::is_void_v<decltype(work())>) {
        work();
        post(std::move(done));
      } else {
        auto result = std::make_shared<decltype(work())>(work());
        post([done = std::move(done), result = std::move(result)]() mutable { done(std::move(*result)); });
      }
    });
  }

  [[nodiscard]] sd_event* get() const { return event_; }

 private:
  void run_deferred();
  void run_posted();

  sd_event* event_ = nullptr;
  bool running_ = true;
  std::vector<Task> deferred_;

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
  ~Watch() = default;

  void set_events(std::uint32_t events);

 private:
  std::shared_ptr<Callback> callback_;
  Source source_;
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

}  // namespace bulkhead::sd
