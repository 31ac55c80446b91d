#include "daemon.hpp"

#include "common/base/overloaded.hpp"
#include "core/lifecycle/saved_forms.hpp"
#include "core/wording/reasons.hpp"
#include "trace.hpp"

namespace bulkhead::simulation {

Daemon::Daemon(const Surroundings& surroundings, std::uint64_t boot)
    : around_(surroundings), lifecycle_(around_.ids, around_.time.below(1000), boot, around_.time.both()) {}

Task Daemon::while_alive(Task task) {
  return [weak = weak_from_this(), task = std::move(task)] {
    if (!weak.expired()) task();
  };
}

void Daemon::tell(lifecycle::Event event) {
  if (is_tracing) trace("{} > {}", around_.time.now().time_since_epoch().count(), summarise(event));
  lifecycle_.tell(std::move(event), around_.time.both());
  has_news_ = true;
}

Keeper::Welcome Daemon::connect_keeper() {
  return around_.keeper.connect([this](lifecycle::Event event) { tell(std::move(event)); });
}

void Daemon::start(lifecycle::Configure configuration, const std::map<std::string, PoolSpec>& known) {
  around_.disk.connect([this](lifecycle::Event event) { tell(std::move(event)); });
  Keeper::Welcome welcome = connect_keeper();
  for (const auto& [name, spec] : known) configuration.retiring.push_back(spec);
  tell(std::move(configuration));
  for (auto& [id, kept] : welcome.kept) kept.recorded = around_.disk.find(id);
  tell(lifecycle::RestoreKept{std::move(welcome.kept)});
  for (const auto& [id, row] : around_.disk.pending()) {
    tell(lifecycle::RestoreStored{row.job, {row.after.begin(), row.after.end()}});
  }
  for (const auto& [id, lease] : around_.leases) tell(lifecycle::RestoreLease{lease});
  tell(std::move(welcome.ready));
}

void Daemon::lose_keeper() {
  tell(lifecycle::HoldLaunches());
  for (const lifecycle::RequestId request : std::exchange(flushing_, {})) tell(lifecycle::Synced{request});
  around_.time.after(around_.time.latency(), while_alive([this] {
                       if (around_.keeper.is_connected()) return;
                       auto [kept, begun, ready] = connect_keeper();
                       for (const lifecycle::Began& began : begun) tell(began);
                       ready.takes_launches = !is_stopping_;
                       // Workers do not outlive the link.
                       for (const auto& job : lifecycle_.jobs().all()) {
                         if (job->runs_on_worker())
                           ready.ended.push_back({job->id(), Ending::lost("the keeper is gone")});
                       }
                       tell(std::move(ready));
                     }));
}

void Daemon::shut_down() {
  is_stopping_ = true;
  tell(lifecycle::Shutdown{Ending::cancelled("bulkhead was stopped")});
}

void Daemon::after_callback() {
  if (!has_news_) return;
  const Overloaded dispatch{
      [this](std::unique_ptr<lifecycle::StoreEffect>& effect) { carry_out(*effect); },
      [this](lifecycle::ForRequest& effect) { around_.on_reply(effect); },
      [this](auto& effect) { carry_out(effect); },
  };
  while (has_news_) {
    has_news_ = false;
    lifecycle_.advance(around_.time.both());
    while (auto effect = lifecycle_.next_effect()) {
      if (around_.crashes_now()) return;
      if (is_tracing) trace("             {}", summarise(*effect));
      std::visit(dispatch, *effect);
    }
  }
  lifecycle_.end_round();
  order_.end_round();
  check_pools();
  check_items_ahead();
  schedule();
}

void Daemon::schedule() {
  if (lifecycle_.has_backlog() && !will_resume_) {
    will_resume_ = true;
    ++around_.tally[Feat::backlog];
    around_.time.after(100us, while_alive([this] {
                         will_resume_ = false;
                         lifecycle_.resume(around_.time.both());
                         has_news_ = true;
                       }));
  }
  if (lifecycle_.deadline() >= wakes_at_) return;
  wakes_at_ = lifecycle_.deadline();
  around_.time.at(wakes_at_, while_alive([this, when = wakes_at_] {
                    if (when != wakes_at_) return;
                    wakes_at_ = kNever;
                    has_news_ = true;
                  }));
}

void Daemon::carry_out(lifecycle::StoreEffect& effect) {
  std::visit(Overloaded{[this](lifecycle::Sync& one) { sync(one.request); },
                        [this](auto& write) { around_.disk.write(std::move(write)); }},
             effect);
}

void Daemon::sync(lifecycle::RequestId request) {
  around_.disk.read({}, {}, [this, request](const lifecycle::History&) {
    if (!around_.keeper.is_connected()) return tell(lifecycle::Synced{request});
    flushing_.insert(request);
    around_.keeper.after_flush(while_alive([this, request] {
      if (flushing_.erase(request) > 0) tell(lifecycle::Synced{request});
    }));
  });
}

void Daemon::carry_out(const lifecycle::ExecutorEffect& effect) {
  Keeper& keeper = around_.keeper;
  std::visit(
      Overloaded{
          [&](const lifecycle::Launch& launch) {
            const lifecycle::Job& job = *launch.job;
            expect(job.is_detached == (launch.stored != nullptr), "that a launch can be described");
            keeper.launch({work_of(job.record), note_on(job), launch.timeout, job.is_call_or_lease(),
                           job.may_go_ahead && !job.progress->in_fallback});
            if (job.phase == policy::Phase::ahead) ++around_.tally[Feat::hand_over];
            recalled_.erase(job.id());
          },
          [&](const lifecycle::Stop& stop) { keeper.stop(stop.job->id(), stop.ending); },
          [&](const lifecycle::Recall& recall) {
            ++around_.tally[Feat::recall];
            recalled_.insert(recall.job);
            keeper.recall(recall.job);
          },
          [&](const lifecycle::SendSignal& signal) { keeper.stop(signal.job, Ending::signalled(signal.signal)); },
          [&](const lifecycle::Acknowledge& acknowledge) {
            for (unsigned copies = !around_.is_calm && around_.time.one_in(10) ? around_.time.below(3) : 1; copies > 0;
                 --copies) {
              keeper.acknowledge(acknowledge.job);
            }
          },
          [this](const lifecycle::Unclaimed& unclaimed) { tell(lifecycle::Disclaim{unclaimed.job->id()}); },
          [this](const lifecycle::NoteLease& note) { around_.leases[note.job->id()] = saved_lease(*note.job); },
          [this](const lifecycle::ForgetLease& forget) {
            expect(around_.leases.erase(forget.job) == 1, "that a lease is forgotten once");
          },
      },
      effect);
}

void Daemon::carry_out(const lifecycle::Notice& notice) {
  const Instant now = around_.time.now();
  std::visit(Overloaded{
                 [&](const policy::PoolChanged& changed) { board_.review(*changed.pool, now); },
                 [&](const Rejected& rejected) { board_.note_rejection(rejected, now); },
                 [this](const lifecycle::JobStarted& started) { order_.started(*started.job); },
                 [&](const lifecycle::JobFinished& finished) { board_.note_end(*finished.report, now); },
                 [this](const policy::Emptied& emptied) {
                   if (emptied.is_removed) board_.forget(emptied.pool->name());
                 },
                 [this](const policy::CircuitChanged& changed) {
                   if (changed.circuit == Circuit::open) ++around_.tally[Feat::circuit_opening];
                 },
                 [this](const policy::SheddingChanged&) { ++around_.tally[Feat::shedding]; },
                 [](const auto&) {},
             },
             notice);
  check_alerts();
}

void Daemon::check_alerts() {
  for (const alerts::Change& change : board_.take_changes()) {
    if (const auto* raised = std::get_if<Alert>(&change)) {
      expect(alerts_.emplace(raised->pool, raised->kind).second, "that an alert is raised once");
    } else {
      const auto& cleared = std::get<alerts::Cleared>(change);
      expect(alerts_.erase({cleared.pool, cleared.kind}) == 1, "that an alert is cleared once");
    }
  }
}

// An item is left with the keeper only while nothing could have another claim on the slot that it will take.
void Daemon::check_items_ahead() {
  if (lifecycle_.has_backlog()) return;
  for (const lifecycle::Job* item : lifecycle_.jobs().all()) {
    if (item->phase != policy::Phase::ahead || recalled_.contains(item->id()) || item->is_unwanted) continue;
    const policy::Pool& pool = *item->pool;
    expect(pool.control.state != PoolState::paused, "that an item that is ahead yields to a pause");
    expect(pool.breaker.circuit() == Circuit::closed, "that an item that is ahead yields to the breaker");
    expect(pool.ready().empty(), "that an item that is ahead yields to another job's turn");
    expect(pool.active() <= pool.concurrency(), "that an item that is ahead yields to a resize");
  }
}

// What `status`, `alerts` and `why` would show.
void Daemon::check_pools() {
  const policy::Pools& pools = lifecycle_.pools();
  for (const auto& [name, pool] : pools) {
    const policy::Job* first = pools.hold_on(pool) ? nullptr : pool.ready().next(pool.takes_roots());
    const bool could_start = first != nullptr && !policy::shortage_of(*first, policy::free_in(pool));
    const bool is_idle = pool.has_jobs_to_resume() ? pool.can_resume_next() : could_start;
    expect(!is_idle || lifecycle_.has_backlog() || pool.ahead() > 0, "2: no free slot is left idle");
    for (const policy::Job* job : pool.unstarted()) {
      expect(lifecycle_.has_backlog() || due_at(*job) > around_.time.now(), "that nothing waits past its deadline");
    }
  }
  if (!around_.time.one_in(50)) return;
  const Instant now = around_.time.now();
  expect(board_.active(now).size() <= alerts_.size(), "that every alert was announced");
  for (const auto& job : lifecycle_.jobs().all()) {
    expect(!wording::explain(pools, *job, wording::kOperator, now).text.empty(), "that every wait has a reason");
  }
}

}  // namespace bulkhead::simulation
