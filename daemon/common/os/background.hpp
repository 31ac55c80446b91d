#pragma once

#include <functional>
#include <memory>
#include <string>

namespace bulkhead::os {

using Task = std::function<void()>;

// A thread that does blocking work in order, so that a loop need not. It starts with its first task and takes no
// signals. The destructor waits for the tasks that were posted.
class Background {
 public:
  explicit Background(const char* name);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  void post(Task task) { post({}, std::move(task)); }

  // Lanes take turns, and only the tasks of one lane keep their order.
  void post(const std::string& lane, Task task);

  // Returns when all that was posted is done.
  void wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bulkhead::os
