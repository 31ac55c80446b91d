#include "common/os/closer.hpp"

#include <fcntl.h>
#include <linux/major.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>

namespace bulkhead::os {
namespace {

constexpr unsigned kMostThreads = 128;  // With that many blocked, further releases wait.
constexpr unsigned kMostIdleThreads = 3;
constexpr unsigned kMostLingering = 32;
constexpr std::size_t kStackSize = std::size_t{256} << 10U;

// Threads that are never joined, since a close that hangs must not hold up exit.
class Closers {
 public:
  void post(Task task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    keep_one_idle(lock);
    wanted_.notify_one();
  }

 private:
  // Unlocks, so that no poster waits for the start of a thread.
  void keep_one_idle(std::unique_lock<std::mutex>& lock) {
    const bool needs_another = idle_ == 0 && threads_ < kMostThreads;
    if (needs_another) {
      ++idle_;
      ++threads_;
    }
    lock.unlock();
    if (!needs_another || start_thread()) return;
    const std::lock_guard relocked(mutex_);
    --idle_;
    --threads_;
  }

  bool start_thread() {
    sigset_t all;
    ::sigfillset(&all);
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setsigmask_np(&attributes, &all);
    ::pthread_attr_setstacksize(&attributes, kStackSize);
    ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    const auto run = [](void* self) -> void* {
      static_cast<Closers*>(self)->work();
      return nullptr;
    };
    pthread_t thread{};
    const int error = ::pthread_create(&thread, &attributes, run, this);
    ::pthread_attr_destroy(&attributes);
    return error == 0;
  }

  void work() {
    ::pthread_setname_np(::pthread_self(), "closer");
    std::unique_lock lock(mutex_);
    while (!tasks_.empty() || idle_ <= kMostIdleThreads) {
      wanted_.wait(lock, [this] { return !tasks_.empty(); });
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      --idle_;
      keep_one_idle(lock);
      task();
      task = nullptr;
      lock.lock();
      ++idle_;
    }
    --idle_;
    --threads_;
  }

  std::mutex mutex_;
  std::condition_variable wanted_;
  std::deque<Task> tasks_;
  unsigned threads_ = 0;
  unsigned idle_ = 0;
};

bool closes_at_once(int fd) {
  struct statx status {};
  if (::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0) return false;
  const bool like_dev_null = S_ISCHR(status.stx_mode) && status.stx_rdev_major == MEM_MAJOR;
  return S_ISFIFO(status.stx_mode) || S_ISDIR(status.stx_mode) || like_dev_null;
}

bool lingers(int fd) {
  linger setting{};
  socklen_t size = sizeof setting;
  return ::getsockopt(fd, SOL_SOCKET, SO_LINGER, &setting, &size) == 0 && setting.l_onoff != 0 && setting.l_linger != 0;
}

// Anybody can make sockets that linger, so they must not take all threads. Past their share a socket stops lingering,
// and the kernel sends the rest of its data after the close.
void close_now(int fd) {
  static std::atomic<unsigned> lingering = 0;
  if (!lingers(fd)) {
    ::close(fd);
    return;
  }
  const linger off{};
  if (lingering.fetch_add(1) >= kMostLingering) ::setsockopt(fd, SOL_SOCKET, SO_LINGER, &off, sizeof off);
  ::close(fd);
  --lingering;
}

}  // namespace

void release_in_background(Task release) {
  static auto* const closers = new Closers;
  closers->post(std::move(release));
}

void close_without_blocking(Fd fd) {
  if (!closes_at_once(fd.get())) release_in_background([number = fd.release()] { close_now(number); });
}

}  // namespace bulkhead::os
