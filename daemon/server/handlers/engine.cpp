#include "server/handlers/engine.hpp"

#include "base/text.hpp"
#include "os/file.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kLongestVariable = 100'000;  // The kernel takes 128 KiB for one.

void become_fallback(keeper::Launch& order, const FallbackSpec& fallback, const Ending& cause,
                     const std::string& pool) {
  Words& env = order.surroundings.env;
  env.add(text("BULKHEAD_FALLBACK_REASON={}", name_of(cause.outcome)));
  env.add("BULKHEAD_FALLBACK_DETAIL=" + describe(cause));
  env.add("BULKHEAD_FALLBACK_COMMAND=" + shell_words(order.argv, kLongestVariable));
  order.argv = fallback.command;
  order.compartment = fallback_compartment(pool);
}

// Whether a note is about the job's latest launch, and not an attempt before it.
bool is_about_latest_launch(const std::string& note, Job& job) {
  const auto unpacked = store::unpack_note(note);
  return unpacked && unpacked->progress.launches() == job.life().progress.launches();
}

}  // namespace

bool is_own_variable(std::string_view entry) {
  return entry.starts_with("BULKHEAD_") &&
         (entry.starts_with("BULKHEAD_SOCKET=") || entry.starts_with("BULKHEAD_POOL=") ||
          entry.starts_with("BULKHEAD_JOB_ID=") || entry.starts_with("BULKHEAD_FALLBACK_"));
}

bool is_allowed(const Identity& user, const PoolSpec& pool) {
  return !pool.allow || user.uid == 0 || user.uid == ::geteuid() || pool.allow->admits(user);
}

protocol::Fault fault_for(const policy::Refusal& refusal, const std::string& pool) {
  if (refusal.kind != policy::Refusal::Kind::rejected) return {protocol::error::kDeadlock, refusal.message};
  return {protocol::error::kRejected, refusal.message, pool, refusal.rejection};
}

Engine::Engine(const Context& context)
    : context_(context), scheduler_(os::random_number()), timer_(context.loop, [this] { tell(); }) {
  scheduler_.set_launching(false);
}

policy::Scheduler& Engine::tell() {
  if (!std::exchange(unsettled_, true) && !settling_) context_.loop.later([this] { settle(); });
  return scheduler_;
}

void Engine::settle() {
  if (!unsettled_ || std::exchange(settling_, true)) return;
  while (std::exchange(unsettled_, false)) {
    for (policy::Effect& effect : scheduler_.settle(clock_now())) {
      for (Observer* observer : observers_) observer->happened(effect);
      std::visit(
          [this](auto& one) {
            if constexpr (requires { carry_out(one); }) carry_out(one);
          },
          effect);
    }
  }
  settling_ = false;
  timer_.set_no_later_than(scheduler_.deadline());
  if (when_idle_ && scheduler_.started_jobs() == 0) std::exchange(when_idle_, nullptr)();
}

void Engine::when_idle(os::Task task) {
  when_idle_ = std::move(task);
  tell();
}

bool Engine::is_from_before(Instant sent) const { return sent < born_ && clock_now() < reconnect_by_; }

JobPtr Engine::find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second;
}

std::optional<protocol::Fault> Engine::admit(const JobPtr& job, std::optional<policy::WaitId> owner,
                                             std::vector<JobId> after) {
  const Result<JobId> id = context_.ids.peek();
  if (!id) return protocol::Fault{protocol::error::kUnavailable, id.error().message};
  job->record.id = *id;
  const Instant now = clock_now();
  job->record.submitted = wall_now() - (now - job->arrived);
  if (const auto refusal =
          tell().submit({job->record, job->arrived, owner, std::move(after), is_from_before(job->arrived)}, now)) {
    return fault_for(*refusal, job->record.pool);
  }
  jobs_.emplace_hint(jobs_.end(), context_.ids.take(), job);
  for (Observer* observer : observers_) observer->job_queued(*job);
  return std::nullopt;
}

void Engine::restore(const JobPtr& job, std::vector<JobId> after, std::optional<Instant> since) {
  jobs_.emplace_hint(jobs_.end(), job->record.id, job);
  tell().restore({job->record, job->arrived, std::nullopt, std::move(after)},
                 job->life_if_any ? job->life().progress : Progress(), since, clock_now());
}

policy::WaitId Engine::open_join(std::optional<JobId> parent, os::Task on_release) {
  const policy::WaitId join = tell().open_join(parent);
  on_release_[join] = std::move(on_release);
  return join;
}

std::optional<Duration> Engine::timeout_of(const Job& job) const {
  const PoolSpec& pool = scheduler_.find_pool(job.record.pool)->spec;
  if (job.life_if_any->progress.in_fallback && pool.fallback) return pool.fallback->timeout;
  const std::optional<Duration>& asked = job.record.terms.timeout;
  return asked && pool.timeout ? std::min(asked, pool.timeout) : std::max(asked, pool.timeout);
}

bool Engine::drop_if_barred(const Job& job, const Identity& user) {
  const JobRecord& record = job.record;
  if (is_allowed(user, scheduler_.find_pool(record.pool)->spec)) return false;
  const std::string reason = text("user {} is no longer on the allow list of pool '{}'", record.user_name, record.pool);
  tell().drop(record.id, Ending::decided(Outcome::not_started, reason), clock_now());
  return true;
}

void Engine::launch(Job& job, keeper::Launch order, os::SharedFds fds) {
  const JobRecord& record = job.record;
  const PoolSpec& pool = scheduler_.find_pool(record.pool)->spec;
  Life& life = job.life();
  if (life.stop) return tell().drop(record.id, life.stop, clock_now());
  if (!launching_ || (life.progress.in_fallback && !pool.fallback)) return tell().unstart(record.id, clock_now());
  if (drop_if_barred(job, order.surroundings.identity)) return;

  order.id = record.id;
  order.compartment = pool_compartment(pool.name);
  order.timeout = timeout_of(job);
  order.kill_grace = pool.kill_grace;
  order.linger = pool.linger;
  order.surroundings.env.add("BULKHEAD_SOCKET=" + context_.socket_path);
  order.surroundings.env.add("BULKHEAD_POOL=" + pool.name);
  order.surroundings.env.add(text("BULKHEAD_JOB_ID={}", record.id));
  if (life.progress.in_fallback) become_fallback(order, *pool.fallback, *life.progress.previous, pool.name);
  if (!order.tethered)
    order.note =
        store::pack_note(Note{record, life.progress, life.started, life.token, life.client, job.earlier_usage()});
  life.lineage = context_.keeper.welcome().lineage.id;
  context_.keeper.send(std::move(order), std::move(fds));
}

void Engine::take_result(keeper::Ended ended) {
  const JobPtr job = find(ended.id);
  if (!job || !job->is_launched()) return;
  Life& life = job->life();
  life.lineage.reset();
  life.stdout = ended.stdout.view();
  life.stderr = ended.stderr.view();
  if (job->record.logged) {
    life.usage.add_log(life.progress.launches(), ended.usage);
  } else {
    life.usage.output_dropped = ended.usage.output_dropped;
  }
  life.usage.add_leftovers(ended.usage);
  life.usage.output_failure = std::move(ended.usage.output_failure);
  if (!life.progress.in_fallback && ended.ending.outcome != Outcome::lost) {
    life.usage.cpu = ended.usage.cpu;
    life.usage.peak_memory = ended.usage.peak_memory;
    life.ran = ended.ran;
    if (life.progress.attempts == 1) life.started = ended.started;  // Its timeout ran from then.
  }
  tell().ended(ended.id, ended.ending, clock_now());
}

void Engine::reconcile(keeper::Welcome welcome) {
  reconnect_by_ = std::min(reconnect_by_, clock_now() + kTimeToReconnect);
  launching_ = true;
  tell().set_launching(true);
  std::set<JobId> running;
  for (const keeper::Running& process : welcome.running) running.insert(process.id);
  for (keeper::Ended& ended : welcome.ended) {
    const JobPtr job = find(ended.id);
    if (!job) context_.keeper.acknowledge(ended.id);
    if (job && is_about_latest_launch(ended.note, *job)) take_result(std::move(ended));
  }
  for (const auto& [id, job] : jobs_) {
    if (!job->is_launched()) continue;
    Life& life = job->life();
    if (running.contains(id)) {
      if (life.stop) context_.keeper.send(keeper::Stop{id, *life.stop});
    } else if (life.lineage == welcome.lineage.id && job->record.kind != JobKind::call) {
      life.lineage.reset();
      tell().unstart(id, clock_now());
    } else {
      take_result(
          {.id = id,
           .ending = Ending::decided(Outcome::lost, "lost: the keeper died or the machine restarted while it ran")});
    }
  }
}

void Engine::stop_launching() {
  launching_ = false;
  tell().set_launching(false);
}

void Engine::carry_out(const policy::Start& start) {
  Job& job = *jobs_.at(start.job);
  Life& life = job.life();
  life.progress = start.progress;
  if (!life.started && !start.progress.in_fallback) {
    life.started = wall_now();
    // An item waits only from when its batch admits it, not from when it was read ahead.
    if (job.record.kind == JobKind::batch) job.record.submitted = *life.started - start.progress.waited;
  }
  for (Observer* observer : observers_) observer->job_started(job);
  job.sponsor->launch(job);
}

void Engine::carry_out(const policy::Stop& stop) {
  const policy::Job* scheduled = scheduler_.find_job(stop.job);
  if (scheduled == nullptr || !scheduled->started()) return;  // An earlier effect of this step has ended it.
  Job& job = *jobs_.at(stop.job);
  if (job.life().stop) return;
  job.life().stop = stop.ending;
  if (job.is_launched()) return context_.keeper.send(keeper::Stop{stop.job, stop.ending});
  if (!job.sponsor->stop_unlaunched(job)) tell().drop(stop.job, stop.ending, clock_now());
}

void Engine::carry_out(const policy::BackOff& back_off) {
  Job& job = *jobs_.at(back_off.job);
  job.life().progress = back_off.progress;
  job.sponsor->backed_off(job);
}

void Engine::carry_out(policy::Finished& finished) {
  const JobPtr job = jobs_.at(finished.job);
  Life& life = job->life();
  life.result = JobResult{.ending = std::move(finished.ending),
                          .fallback = std::move(finished.fallback),
                          .attempts = finished.attempts,
                          .started = finished.attempts > 0 ? life.started : std::nullopt,
                          .finished = wall_now(),
                          .waited = finished.waited,
                          .ran = life.ran,
                          .usage = life.usage};
  Receipt receipt;
  if (job->record.kind != JobKind::call && life.progress.launches() > 0) {
    receipt.reset(this, [id = finished.job](Engine* engine) { engine->context_.keeper.acknowledge(id); });
  }
  for (Observer* observer : observers_) {
    if (!job->refused) observer->job_finished(*job);
  }
  std::exchange(job->sponsor, nullptr)->finished(*job, receipt);
  record(job, receipt);
}

void Engine::record(const JobPtr& job, const Receipt& receipt) {
  const JobRecord& record = job->record;
  const JobResult& result = *job->result();
  if (record.kind == JobKind::call || job->refused ||
      (result.ending.outcome == Outcome::rejected && !result.fallback)) {
    jobs_.erase(record.id);
    return;
  }
  context_.archive.write(
      record.kind == JobKind::submit ? AsyncStore::Urgency::insistent : AsyncStore::Urgency::lazy,
      [finished = FinishedJob{record, result}, token = job->life().token](store::Store& store) {
        return store.finish(finished, token);
      },
      [this, id = record.id, receipt](const Result<>&) { jobs_.erase(id); });
}

void Engine::carry_out(const policy::Release& release) { on_release_.extract(release.join).mapped()(); }

}  // namespace bulkhead::server
