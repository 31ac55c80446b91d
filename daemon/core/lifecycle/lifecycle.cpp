#include "core/lifecycle/lifecycle.hpp"

#include "common/base/overloaded.hpp"

namespace bulkhead::lifecycle {
namespace {

// Hands the event to the first part that has an `on` for it.
template <class E, class Part, class... Others>
void route(E& event, Part& part, Others&... others) {
  if constexpr (requires { part.on(std::move(event)); }) {
    part.on(std::move(event));
  } else {
    route(event, others...);
  }
}

}  // namespace

Lifecycle::Lifecycle(IdSource& ids, std::uint64_t seed, std::uint64_t boot, Now now)
    : core_(seed, boot, now), admission_(core_, ids, requests_, attempts_, outcomes_) {
  core_.scheduler.pools().set_launching(false);
}

void Lifecycle::tell(Event event, Now now) {
  core_.now = now;
  std::visit(
      [this](auto& one) {
        if constexpr (requires { this->on(std::move(one)); }) {
          on(std::move(one));
        } else {
          route(one, callers_, admission_, attempts_, outcomes_, recovery_);
        }
      },
      event);
  follow_scheduler();
}

// Every decision of the scheduler is followed before anybody else looks, so a job's phase and state always agree.
void Lifecycle::follow_scheduler() {
  const Overloaded follow{
      [this](policy::Start& start) { attempts_.start(from(*start.job)); },
      [this](policy::Stop& stop) { attempts_.stop(from(*stop.job), stop.ending); },
      [this](policy::HandAhead& ahead) { attempts_.hand_ahead(from(*ahead.job)); },
      [this](policy::Recall& recall) { core_.to_executor(Recall{recall.job->id()}); },
      [this](policy::BackOff& back_off) { attempts_.back_off(from(*back_off.job)); },
      [this](policy::Finished& finished) {
        Job& job = from(*finished.job);
        outcomes_.finish(job, std::move(finished));
      },
      [this](policy::LeftBehind& left) {
        const Job& job = from(*left.job);
        outcomes_.leave_behind(job, std::move(left));
      },
      [this](policy::Watched& watched) { outcomes_.tell_when_final(from(*watched.wait), from(*watched.job)); },
      [this](policy::WaitersReleased& released) { outcomes_.note_waiters_released(from(*released.job)); },
      [this](policy::Release& release) { requests_.set_free(from(*release.wait)); },
      [](policy::WaitRefused& refused) { from(*refused.wait).refusal = std::move(refused.deadlock); },
      [this](policy::TellJobserver& tell) { core_.to_request(tell.wait->id, tell.order); },
      [this](auto& notice) { core_.notify(std::move(notice)); },
  };
  // A deque keeps its front in place while more is added.
  for (policy::Effects& effects = core_.scheduler.effects(); !effects.empty(); effects.pop_front()) {
    std::visit(follow, effects.front());
  }
}

void Lifecycle::advance(Now now) {
  core_.now = now;
  attempts_.ring_alarms();
  recovery_.ring_alarm();
  do {
    follow_scheduler();
    core_.scheduler.settle(now.instant);
  } while (!core_.scheduler.effects().empty());
}

std::optional<Effect> Lifecycle::next_effect() {
  if (core_.effects.empty()) return std::nullopt;
  std::optional<Effect> effect = std::move(core_.effects.front());
  core_.effects.pop_front();
  return effect;
}

void Lifecycle::end_round() {
  INVARIANT(core_.effects.empty());
  core_.jobs.sweep();
  core_.scheduler.pools().sweep();
  core_.scheduler.agenda().begin_round();
}

bool Lifecycle::has_backlog() const {
  return core_.scheduler.agenda().has_postponed() || outcomes_.has_watchers_to_tell();
}

void Lifecycle::resume(Now now) {
  core_.now = now;
  core_.scheduler.agenda().take_up_postponed();
  outcomes_.tell_more_watchers();
}

Instant Lifecycle::deadline() const {
  return std::min({core_.scheduler.deadline(), attempts_.deadline(), recovery_.deadline()});
}

void Lifecycle::on(KeeperReady event) {
  recovery_.complete();
  admission_.follow_keeper(event.since);
  attempts_.on(std::move(event));
}

void Lifecycle::on(const HoldLaunches& /*event*/) { core_.scheduler.pools().set_launching(false); }

void Lifecycle::on(const StoreChanged& event) {
  core_.store = event.state;
  core_.scheduler.pools().set_storing(event.state == StoreState::writable);
  outcomes_.follow_store();
  attempts_.proceed_with_all();
}

void Lifecycle::on(const Cancel& event) {
  callers_.on(event);
  follow_scheduler();  // What that writes comes before the sync.
  core_.to_store(Sync{event.request});
}

void Lifecycle::on(const Configure& event) {
  policy::Pools& pools = core_.scheduler.pools();
  for (const PoolSpec& pool : event.retiring) pools.retire(pool);
  pools.configure(event.pools);
  for (const auto& [name, control] : event.controls) {
    if (pools.find(name) != nullptr) pools.control(name, control);
  }
  if (!event.controls.empty()) pools.configure(event.pools);  // It drops the controls that no longer make sense.
}

void Lifecycle::on(const Control& event) { core_.scheduler.pools().control(event.pool, event.control); }

void Lifecycle::on(const SetLostCpus& event) { core_.scheduler.pools().set_lost_cpus(event.pool, event.has_lost_cpus); }

void Lifecycle::on(const Sampled& event) {
  for (const policy::Pool* pool : core_.scheduler.pools().observe(event.samples, event.taken)) {
    core_.notify(PoolMeasured{pool, event.taken});
  }
}

void Lifecycle::on(const Shutdown& event) {
  core_.scheduler.pools().set_launching(false);
  for (Job* job : core_.jobs.all()) {
    const bool can_wait = job->is_detached ? !job->in<Launched>() : job->in<Held>() != nullptr;
    if (!can_wait) core_.scheduler.cancel(*job, event.ending, core_.now.instant);
  }
}

}  // namespace bulkhead::lifecycle
