#include "bulkheadd/store/codec.hpp"

#include "bulkheadd/store/records.hpp"
#include "bulkheadd/store/store.hpp"
#include "common/base/invariant.hpp"
#include "common/base/packed.hpp"

namespace bulkhead::store {
namespace {

// An enumerator that the model gains fails the build here, until the schema has it too.

v1::JobKind stored_as(JobKind value) {
  switch (value) {
    case JobKind::run: return v1::JobKind::run;
    case JobKind::submit: return v1::JobKind::submit;
    case JobKind::batch: return v1::JobKind::batch;
    case JobKind::call: return v1::JobKind::call;
    case JobKind::lease: return v1::JobKind::lease;
  }
  __builtin_unreachable();
}

v1::Outcome stored_as(Outcome value) {
  switch (value) {
    case Outcome::succeeded: return v1::Outcome::succeeded;
    case Outcome::failed: return v1::Outcome::failed;
    case Outcome::timed_out: return v1::Outcome::timed_out;
    case Outcome::out_of_memory: return v1::Outcome::out_of_memory;
    case Outcome::cancelled: return v1::Outcome::cancelled;
    case Outcome::not_started: return v1::Outcome::not_started;
    case Outcome::expired: return v1::Outcome::expired;
    case Outcome::skipped: return v1::Outcome::skipped;
    case Outcome::lost: return v1::Outcome::lost;
    case Outcome::rejected: return v1::Outcome::rejected;
  }
  __builtin_unreachable();
}

v1::AlertKind stored_as(AlertKind value) {
  switch (value) {
    case AlertKind::starvation: return v1::AlertKind::starvation;
    case AlertKind::contention: return v1::AlertKind::contention;
    case AlertKind::pressure: return v1::AlertKind::pressure;
    case AlertKind::saturation: return v1::AlertKind::saturation;
    case AlertKind::circuit_open: return v1::AlertKind::circuit_open;
    case AlertKind::isolation: return v1::AlertKind::isolation;
    case AlertKind::worker: return v1::AlertKind::worker;
    case AlertKind::store: return v1::AlertKind::store;
  }
  __builtin_unreachable();
}

v1::Tier stored_as(Tier value) {
  switch (value) {
    case Tier::critical: return v1::Tier::critical;
    case Tier::normal: return v1::Tier::normal;
    case Tier::sheddable: return v1::Tier::sheddable;
  }
  __builtin_unreachable();
}

v1::LeftoverRule stored_as(LeftoverRule value) {
  switch (value) {
    case LeftoverRule::wait: return v1::LeftoverRule::wait;
    case LeftoverRule::kill: return v1::LeftoverRule::kill;
  }
  __builtin_unreachable();
}

v1::PoolState stored_as(PoolState value) {
  switch (value) {
    case PoolState::active: return v1::PoolState::active;
    case PoolState::paused: return v1::PoolState::paused;
    case PoolState::draining: return v1::PoolState::draining;
    case PoolState::degraded: return v1::PoolState::degraded;
    case PoolState::retiring: return v1::PoolState::retiring;
  }
  __builtin_unreachable();
}

// `match` names the model's field for each field of a record. Both directions use it, so they cannot disagree.

void match(v1::Use& stored, auto& model, auto copy) {
  copy(stored.resource, model.resource);
  copy(stored.count, model.count);
}

void match(v1::Claim& stored, auto& model, auto copy) {
  copy(stored.slots, model.slots);
  copy(stored.memory, model.memory);
  copy(stored.uses, model.uses);
  copy(stored.jobserver, model.jobserver);
}

void match(v1::ResourceItem& stored, auto& model, auto copy) {
  copy(stored.resource, model.resource);
  copy(stored.name, model.name);
}

void match(v1::Holding& stored, auto& model, auto copy) {
  copy(stored.slots, model.slots);
  copy(stored.number, model.number);
  copy(stored.inherited, model.inherited);
  copy(stored.items, model.items);
}

void match(v1::Terms& stored, auto& model, auto copy) {
  copy(stored.timeout, model.timeout);
  copy(stored.queue_timeout, model.queue_timeout);
  copy(stored.priority, model.priority);
  copy(stored.retries, model.retries);
  copy(stored.after, model.after);
  copy(stored.replayable, model.replayable);
  copy(stored.after_any, model.after_any);
  copy(stored.after_failure, model.after_failure);
  copy(stored.claim, model.claim);
}

void match(v1::JobRecord& stored, std::convertible_to<Links> auto& model, auto copy) {
  copy(stored.batch, model.batch);
  copy(stored.parent, model.parent);
  copy(stored.key, model.key);
  copy(stored.fingerprint, model.fingerprint);
}

void match(v1::JobRecord& stored, auto& model, auto copy) {
  copy(stored.id, model.id);
  copy(stored.kind, model.kind);
  copy(stored.user, model.user);
  copy(stored.pool, model.pool);
  copy(stored.command, model.command);
  copy(stored.user_name, model.user_name);
  copy(stored, model.links);
  copy(stored.terms, model.terms);
  copy(stored.submitted, model.submitted);
  copy(stored.logged, model.logged);
}

void match(v1::Ending& stored, auto& model, auto copy) {
  copy(stored.outcome, model.outcome);
  copy(stored.status, model.status);
  copy(stored.signal, model.signal);
  copy(stored.reason, model.reason);
  copy(stored.bad_program, model.bad_program);
}

void match(v1::Progress& stored, auto& model, auto copy) {
  copy(stored.attempts, model.attempts);
  copy(stored.root, model.root);
  copy(stored.in_fallback, model.in_fallback);
  copy(stored.previous, model.previous);
  copy(stored.waited, model.waited);
  copy(stored.holding, model.holding);
  copy(stored.cuts, model.cuts);
}

void match(v1::Leftovers& stored, auto& model, auto copy) {
  copy(stored.count, model.count);
  copy(stored.description, model.description);
}

void match(v1::Usage& stored, auto& model, auto copy) {
  copy(stored.cpu, model.cpu);
  copy(stored.peak_memory, model.peak_memory);
  copy(stored.output_bytes, model.output_bytes);
  copy(stored.output_dropped, model.output_dropped);
  copy(stored.earlier_logs, model.earlier_logs);
  copy(stored.leftovers, model.leftovers);
  copy(stored.output_failure, model.output_failure);
}

void match(v1::JobResult& stored, auto& model, auto copy) {
  copy(stored.ending, model.ending);
  copy(stored.fallback, model.fallback);
  copy(stored.attempts, model.attempts);
  copy(stored.started, model.started);
  copy(stored.finished, model.finished);
  copy(stored.waited, model.waited);
  copy(stored.ran, model.ran);
  copy(stored.cuts, model.cuts);
  copy(stored.usage, model.usage);
}

void match(v1::FinishedJob& stored, auto& model, auto copy) {
  copy(stored.record, model.record);
  copy(stored.result, model.result);
}

void match(v1::PendingJob& stored, auto& model, auto copy) {
  copy(stored.record, model.record);
  copy(stored.progress, model.progress);
  copy(stored.started, model.started);
  copy(stored.lineage, model.lineage);
  copy(stored.boot, model.boot);
  copy(stored.arrived, model.arrived);
  copy(stored.usage, model.usage);
  copy(stored.stop, model.stop);
}

void match(v1::Note& stored, auto& model, auto copy) {
  copy(stored.record, model.record);
  copy(stored.progress, model.progress);
  copy(stored.started, model.started);
  copy(stored.token, model.token);
  copy(stored.client, model.client);
  copy(stored.usage, model.usage);
}

void match(v1::Words& stored, auto& model, auto copy) { copy(stored.joined, model.joined); }

void match(v1::Identity& stored, auto& model, auto copy) {
  copy(stored.uid, model.uid);
  copy(stored.gid, model.gid);
  copy(stored.groups, model.groups);
}

void match(v1::ResourceLimit& stored, auto& model, auto copy) {
  copy(stored.soft, model.soft);
  copy(stored.hard, model.hard);
}

void match(v1::Deference& stored, auto& model, auto copy) {
  copy(stored.policy, model.policy);
  copy(stored.io_priority, model.io_priority);
  copy(stored.oom_score, model.oom_score);
}

void match(v1::ExecContext& stored, auto& model, auto copy) {
  copy(stored.identity, model.identity);
  copy(stored.cwd, model.cwd);
  copy(stored.env, model.env);
  copy(stored.umask, model.umask);
  copy(stored.nice, model.nice);
  copy(stored.deference, model.deference);
  copy(stored.limits, model.limits);
  copy(stored.ignored_signals, model.ignored_signals);
  copy(stored.may_gain_privileges, model.may_gain_privileges);
}

void match(v1::Launch& stored, auto& model, auto copy) {
  copy(stored.argv, model.argv);
  copy(stored.surroundings, model.context);
  copy(stored.output_file, model.output_file);
  copy(stored.input, model.input);
  copy(stored.append_output, model.append_output);
  copy(stored.watchdog, model.watchdog);
  copy(stored.leftovers, model.leftovers);
  copy(stored.rerun_of, model.rerun_of);
  copy(stored.variable_names, model.variable_names);
  copy(stored.had_input, model.had_input);
}

void match(v1::AlertSpan& stored, auto& model, auto copy) {
  copy(stored.kind, model.kind);
  copy(stored.pool, model.pool);
  copy(stored.since, model.since);
  copy(stored.until, model.until);
}

void match(v1::OpenAlerts& stored, auto& model, auto copy) { copy(stored.alerts, model); }

void match(v1::DiskLimit& stored, auto& model, auto copy) {
  copy(stored.path, model.path);
  copy(stored.read, model.read);
  copy(stored.write, model.write);
  copy(stored.read_iops, model.read_iops);
  copy(stored.write_iops, model.write_iops);
}

void match(v1::Limits& stored, auto& model, auto copy) {
  copy(stored.cpus, model.cpus);
  copy(stored.dedicated, model.dedicated);
  copy(stored.pids, model.pids);
  copy(stored.cpu_quota, model.cpu_quota);
  copy(stored.cpu_weight, model.cpu_weight);
  copy(stored.memory, model.memory);
  copy(stored.job_memory, model.job_memory);
  copy(stored.io_max, model.io_max);
}

void match(v1::AllowList& stored, auto& model, auto copy) {
  copy(stored.users, model.users);
  copy(stored.groups, model.groups);
}

void match(v1::Breaker& stored, auto& model, auto copy) {
  copy(stored.failure_rate, model.failure_rate);
  copy(stored.min_jobs, model.min_jobs);
  copy(stored.window, model.window);
  copy(stored.open_for, model.open_for);
  copy(stored.probes, model.probes);
}

void match(v1::Fallback& stored, auto& model, auto copy) {
  copy(stored.command, model.command);
  copy(stored.when, model.when);
  copy(stored.concurrency, model.concurrency);
  copy(stored.timeout, model.timeout);
}

void match(v1::Worker& stored, auto& model, auto copy) {
  copy(stored.command, model.command);
  copy(stored.identity, model.identity);
  copy(stored.user, model.user);
  copy(stored.home, model.home);
  copy(stored.min, model.min);
  copy(stored.idle_timeout, model.idle_timeout);
  copy(stored.max_calls, model.max_calls);
}

void match(v1::Resource& stored, auto& model, auto copy) {
  copy(stored.name, model.name);
  copy(stored.items, model.items);
  copy(stored.env, model.env);
}

void match(v1::PoolSpec& stored, auto& model, auto copy) {
  copy(stored.name, model.name);
  copy(stored.limits, model.limits);
  copy(stored.concurrency, model.concurrency);
  copy(stored.queue, model.queue);
  copy(stored.timeout, model.timeout);
  copy(stored.queue_timeout, model.queue_timeout);
  copy(stored.kill_grace, model.kill_grace);
  copy(stored.leftovers, model.leftovers);
  copy(stored.linger, model.linger);
  copy(stored.alert_after, model.alert_after);
  copy(stored.allow, model.allow);
  copy(stored.tier, model.tier);
  copy(stored.setuid, model.setuid);
  copy(stored.breaker, model.breaker);
  copy(stored.fallback, model.fallback);
  copy(stored.worker, model.worker);
  copy(stored.resources, model.resources);
}

void match(v1::PoolControl& stored, auto& model, auto copy) {
  copy(stored.state, model.state);
  copy(stored.concurrency, model.concurrency);
  copy(stored.queue, model.queue);
}

void match(v1::SavedPool& stored, auto& model, auto copy) {
  copy(stored.spec, model.spec);
  copy(stored.control, model.control);
}

void match(v1::SavedPools& stored, auto& model, auto copy) { copy(stored.pools, model); }

template <class T>
constexpr bool kIsShared = false;
template <class T>
constexpr bool kIsShared<Shared<T>> = true;

struct Save {
  template <class Stored, class Model>
  void operator()(Stored& stored, const Model& model) const {
    if constexpr (std::is_same_v<Stored, Model> || std::is_same_v<Model, SharedText>) {
      stored = model;
    } else if constexpr (std::is_integral_v<Stored>) {
      stored = Stored{model};
    } else if constexpr (std::is_same_v<Stored, v1::CpuSet>) {
      stored.cpus = model.numbers();
    } else if constexpr (NamedEnum<Stored>) {
      stored = stored_as(model);
    } else if constexpr (kIsShared<Model>) {
      (*this)(stored, *model);
    } else if constexpr (kIsOptional<Stored> && !kIsOptional<Model>) {
      if (model != Model()) (*this)(stored.emplace(), model);
    } else if constexpr (kIsOptional<Stored>) {
      if (model) (*this)(stored.emplace(), *model);
    } else if constexpr (kIsVector<Stored>) {
      stored.clear();
      for (const auto& element : model) (*this)(stored.emplace_back(), element);
    } else {
      match(stored, model, *this);
    }
  }
};

// It moves out of the record, since a start loads every queued job.
struct Load {
  template <class Model, class Stored>
  [[nodiscard]] Model loaded(Stored& stored) const {
    Model model{};
    (*this)(stored, model);
    return model;
  }

  template <class Stored, class Model>
  void operator()(Stored& stored, Model& model) const {
    if constexpr (std::is_same_v<Stored, Model> || std::is_same_v<Model, SharedText>) {
      model = std::move(stored);
    } else if constexpr (std::is_integral_v<Stored>) {
      model = static_cast<Model>(stored);
    } else if constexpr (std::is_same_v<Stored, v1::CpuSet>) {
      model = CpuSet(std::move(stored.cpus));
    } else if constexpr (NamedEnum<Stored>) {
      const auto* found = std::ranges::find(kValues<Model>, stored, [](Model value) { return stored_as(value); });
      INVARIANT(found != kValues<Model>.end());
      model = *found;
    } else if constexpr (kIsShared<Model>) {
      model = loaded<std::remove_cvref_t<decltype(*model)>>(stored);
    } else if constexpr (kIsOptional<Stored> && !kIsOptional<Model>) {
      if (stored) (*this)(*stored, model);
    } else if constexpr (kIsOptional<Stored>) {
      if (stored) model = loaded<typename Model::value_type>(*stored);
    } else if constexpr (kIsVector<Stored>) {
      model.clear();
      for (auto& element : stored) (*this)(element, model.emplace_back());
    } else {
      match(stored, model, *this);
    }
  }
};

v1::PendingJob record_for(const PendingJob&) { return {}; }
v1::FinishedJob record_for(const FinishedJob&) { return {}; }
v1::Launch record_for(const Program&) { return {}; }
v1::Note record_for(const Note&) { return {}; }
v1::AlertSpan record_for(const AlertSpan&) { return {}; }
v1::OpenAlerts record_for(const std::vector<AlertSpan>&) { return {}; }
v1::SavedPools record_for(const std::vector<SavedPool>&) { return {}; }

}  // namespace

template <class T>
std::string encode(const T& model) {
  auto stored = record_for(model);
  Save()(stored, model);
  return packed::pack(stored);
}

template <class T>
std::optional<T> decode(std::string_view bytes) {
  std::optional<T> model(std::in_place);
  auto stored = record_for(*model);
  if (!packed::read(bytes, stored)) return std::nullopt;
  Load()(stored, *model);
  return model;
}

template std::string encode(const PendingJob&);
template std::string encode(const FinishedJob&);
template std::string encode(const Program&);
template std::string encode(const Note&);
template std::string encode(const AlertSpan&);
template std::string encode(const std::vector<AlertSpan>&);
template std::string encode(const std::vector<SavedPool>&);

template std::optional<PendingJob> decode(std::string_view);
template std::optional<FinishedJob> decode(std::string_view);
template std::optional<Program> decode(std::string_view);
template std::optional<Note> decode(std::string_view);
template std::optional<AlertSpan> decode(std::string_view);
template std::optional<std::vector<AlertSpan>> decode(std::string_view);
template std::optional<std::vector<SavedPool>> decode(std::string_view);

}  // namespace bulkhead::store
