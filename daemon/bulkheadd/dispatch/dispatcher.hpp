#pragma once

#include "bulkheadd/dispatch/inbox.hpp"
#include "common/event/loop.hpp"
#include "core/lifecycle/lifecycle.hpp"

namespace bulkhead::server {

// Tells this boot of the machine from others.
std::uint64_t this_boot();

// Runs the lifecycle on the loop: it gives it the time, and hands each effect to the part that carries it out.
class Dispatcher : public Inbox {
 public:
  struct Outlets {
    std::function<void(lifecycle::StoreEffect&)> store;
    std::function<void(lifecycle::ExecutorEffect&)> executors;
    std::function<void(lifecycle::ForRequest&)> requests;
    std::function<void(const lifecycle::Notice&)> notices;
    os::Task after_round;
  };

  Dispatcher(event::Loop& loop, lifecycle::IdSource& ids, Outlets outlets);

  void tell(lifecycle::Event event) override;
  [[nodiscard]] const lifecycle::Lifecycle& lifecycle() const { return lifecycle_; }

 private:
  void run_round();
  void resume();

  Outlets outlets_;
  lifecycle::Lifecycle lifecycle_;
  event::Timer timer_;
  event::Timer backlog_timer_;
  bool has_news_ = false;
};

}  // namespace bulkhead::server
