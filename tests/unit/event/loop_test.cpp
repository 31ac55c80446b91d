#include "common/event/loop.hpp"

#include <gmock/gmock.h>

#include <thread>

namespace bulkhead::event {
namespace {

// Notes the thread on which each copy of it ends. Like a lambda's const capture, it can only be copied.
class Keepsake {
 public:
  struct Ends {
    std::mutex mutex;
    std::vector<std::thread::id> threads;
  };

  explicit Keepsake(Ends& ends) : ends_(ends) {}
  Keepsake(const Keepsake&) = default;
  Keepsake& operator=(const Keepsake&) = delete;
  ~Keepsake() {
    const std::lock_guard lock(ends_.mutex);
    ends_.threads.push_back(std::this_thread::get_id());
  }

 private:
  Ends& ends_;
};

TEST(Loop, WhatACallbackHoldsIsReleasedOnTheLoopsThread) {
  Keepsake::Ends ends;
  int result = 0;
  {
    Loop loop;
    os::Background thread("test");
    loop.offload(
        thread, [] {}, [keepsake = Keepsake(ends)] {});
    loop.offload(
        thread, [] { return 7; },
        [&, keepsake = Keepsake(ends)](int found) {
          result = found;
          loop.quit();
        });
    loop.run();
  }
  EXPECT_EQ(result, 7);
  EXPECT_THAT(ends.threads, testing::Each(std::this_thread::get_id()));
}

}  // namespace
}  // namespace bulkhead::event
