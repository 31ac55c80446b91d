#pragma once

#include "core/lifecycle/effects.hpp"
#include "core/lifecycle/events.hpp"
#include "core/lifecycle/job_table.hpp"
#include "core/policy/scheduler.hpp"

namespace bulkhead::lifecycle {

// For the clients of an earlier daemon.
constexpr Duration kTimeToReconnect = 10s;

// What the parts of the lifecycle work on.
struct Core {
  Core(std::uint64_t seed, std::uint64_t this_boot, Now born) : now(born), boot(this_boot), scheduler(seed) {}

  void to_store(StoreEffect effect) { effects.emplace_back(std::make_unique<StoreEffect>(std::move(effect))); }

  template <class What>
  void to_executor(What what) {
    effects.emplace_back(std::in_place_type<ExecutorEffect>, std::move(what));
  }

  template <class What>
  void to_request(RequestId request, What what) {
    effects.emplace_back(std::in_place_type<ForRequest>, request, std::move(what));
  }

  template <class What>
  void notify(What what) {
    effects.emplace_back(std::in_place_type<Notice>, std::move(what));
  }

  Now now;
  std::uint64_t boot;
  StoreState store = StoreState::writable;
  JobTable jobs;
  policy::Scheduler scheduler;
  std::deque<Effect> effects;
};

}  // namespace bulkhead::lifecycle
