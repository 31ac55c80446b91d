#include "common/os/background.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include "common/base/round_robin.hpp"

namespace bulkhead::os {

struct Background::State {
  const char* name = nullptr;
  std::mutex mutex;
  std::condition_variable wanted;
  std::condition_variable idle;
  RoundRobin<Task> tasks;
  bool busy = false;
  bool closing = false;
  std::thread thread;

  void start() {
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    thread = std::thread([this] { work(); });
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void work() {
    ::pthread_setname_np(::pthread_self(), name);
    while (const Task task = take()) task();
  }

  Task take() {
    std::unique_lock lock(mutex);
    busy = false;
    if (tasks.empty()) idle.notify_all();
    wanted.wait(lock, [this] { return closing || !tasks.empty(); });
    if (tasks.empty()) return nullptr;
    busy = true;
    return tasks.pop();
  }
};

Background::Background(const char* name) : state_(std::make_unique<State>()) { state_->name = name; }

Background::~Background() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->closing = true;
  }
  state_->wanted.notify_one();
  if (state_->thread.joinable()) state_->thread.join();
}

void Background::post(const std::string& lane, Task task) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->tasks.push_back(lane, std::move(task));
    if (!state_->thread.joinable()) state_->start();
  }
  state_->wanted.notify_one();
}

void Background::wait() {
  std::unique_lock lock(state_->mutex);
  state_->idle.wait(lock, [this] { return !state_->busy && state_->tasks.empty(); });
}

}  // namespace bulkhead::os
