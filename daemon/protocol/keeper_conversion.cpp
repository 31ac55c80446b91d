#include "protocol/keeper_conversion.hpp"

namespace bulkhead::keeper {
namespace {

constexpr auto kOutcomes = std::to_array<std::pair<Outcome, schema::Outcome>>({
    {Outcome::succeeded, schema::Outcome::succeeded},
    {Outcome::failed, schema::Outcome::failed},
    {Outcome::timed_out, schema::Outcome::timed_out},
    {Outcome::out_of_memory, schema::Outcome::out_of_memory},
    {Outcome::cancelled, schema::Outcome::cancelled},
    {Outcome::not_started, schema::Outcome::not_started},
    {Outcome::expired, schema::Outcome::expired},
    {Outcome::skipped, schema::Outcome::skipped},
    {Outcome::lost, schema::Outcome::lost},
    {Outcome::rejected, schema::Outcome::rejected},
});
static_assert(kOutcomes.size() == kValues<Outcome>.size());

constexpr auto kTiers = std::to_array<std::pair<Tier, schema::Tier>>({
    {Tier::critical, schema::Tier::critical},
    {Tier::normal, schema::Tier::normal},
    {Tier::sheddable, schema::Tier::sheddable},
});
static_assert(kTiers.size() == kValues<Tier>.size());

constexpr auto kStdios = std::to_array<std::pair<Stdio, schema::Stdio>>({
    {Stdio::passed, schema::Stdio::passed},
    {Stdio::captured, schema::Stdio::captured},
    {Stdio::logged, schema::Stdio::logged},
    {Stdio::file, schema::Stdio::file},
    {Stdio::in_place, schema::Stdio::in_place},
});
static_assert(kStdios.size() == kValues<Stdio>.size());

constexpr auto kGuarantees = std::to_array<std::pair<Guarantee, std::string_view>>({
    {Guarantee::unspecified, "unspecified"},
    {Guarantee::tree_kill, "tree_kill"},
    {Guarantee::cpus, "cpus"},
    {Guarantee::cpu_share, "cpu_share"},
    {Guarantee::pids, "pids"},
    {Guarantee::memory, "memory"},
    {Guarantee::tier, "tier"},
    {Guarantee::reserve_cpus, "reserve_cpus"},
    {Guarantee::borrow, "borrow"},
    {Guarantee::io_max, "io_max"},
});
static_assert(kGuarantees.size() == kValues<Guarantee>.size());

constexpr auto kMechanisms = std::to_array<std::pair<Mechanism, std::string_view>>({
    {Mechanism::process_group, "process-group"},
    {Mechanism::hybrid, "hybrid"},
    {Mechanism::cgroup_v2, "cgroup-v2"},
});

// Each `move` takes the contents of one side to the other, so that one list of fields serves both directions.
template <bool ToWire>
struct Mover {
  template <class T>
  static void move(T& model, T& wire) {
    if constexpr (ToWire) {
      wire = std::move(model);
    } else {
      model = std::move(wire);
    }
  }

  template <class Model, class Wire>
  requires(!std::is_same_v<Model, Wire>) static void move(std::optional<Model>& model, std::optional<Wire>& wire) {
    if (!model && !wire) return;
    if (!model) model.emplace(Model{});
    if (!wire) wire.emplace(Wire{});
    move(*model, *wire);
  }

  // A later field is absent while it has its default.
  template <class T>
  static void move(T& model, std::optional<T>& wire) {
    if (ToWire && model != T()) wire = std::move(model);
    if (!ToWire) model = std::move(wire).value_or(T());
  }

  template <class Model, class Wire>
  requires(!std::is_same_v<Model, Wire>) static void move(std::vector<Model>& model, std::vector<Wire>& wire) {
    const std::size_t size = std::max(model.size(), wire.size());
    model.resize(size);
    wire.resize(size);
    for (std::size_t index = 0; index < size; ++index) move(model[index], wire[index]);
  }

  template <class... Model, class... Wire>
  static void move(std::variant<Model...>& model, std::variant<Wire...>& wire) {
    const auto move_if_held = [&]<class M, class W>(std::type_identity<M>, std::type_identity<W>) {
      if (ToWire && std::holds_alternative<M>(model)) move(std::get<M>(model), wire.template emplace<W>());
      if (!ToWire && std::holds_alternative<W>(wire)) move(model.template emplace<M>(), std::get<W>(wire));
    };
    (move_if_held(std::type_identity<Model>(), std::type_identity<Wire>()), ...);
  }

  // What the table does not have leaves the other side as it is.
  static void look_up(const auto& table, auto& model, auto& wire) {
    for (const auto& [in_model, on_wire] : table) {
      if (ToWire && model == in_model) wire = on_wire;
      if (!ToWire && wire == on_wire) model = in_model;
    }
  }

  static void move(Outcome& model, schema::Outcome& wire) { look_up(kOutcomes, model, wire); }
  static void move(Tier& model, schema::Tier& wire) { look_up(kTiers, model, wire); }
  static void move(Stdio& model, schema::Stdio& wire) { look_up(kStdios, model, wire); }
  static void move(Guarantee& model, std::string& wire) { look_up(kGuarantees, model, wire); }
  static void move(Mechanism& model, std::string& wire) { look_up(kMechanisms, model, wire); }
  static void move(Shutdown& /*model*/, schema::Shutdown& /*wire*/) {}
  static void move(Renew& /*model*/, schema::Renew& /*wire*/) {}
  static void move(Leaving& /*model*/, schema::Leaving& /*wire*/) {}

  static void move(Payload& model, std::string& wire) {
    if (ToWire) wire = model.view();
    if (!ToWire) model = Payload(std::move(wire));
  }

  static void move(CpuSet& model, schema::Cpus& wire) {
    if (ToWire) wire.cpus = model.numbers();
    if (!ToWire) model = CpuSet(std::move(wire.cpus));
  }

  static void move(Grant& model, schema::Grant& wire) {
    if (ToWire) {
      for (const Provision& provision : model.provisions) wire.enforced.push_back(provision.request);
      for (const Shortfall& shortfall : model.shortfalls) wire.missing.push_back(describe(shortfall));
    } else if (wire.provisions.empty() && wire.shortfalls.empty()) {
      for (const std::string& sentence : wire.enforced) wire.provisions.push_back({.request = sentence});
      for (const std::string& sentence : wire.missing) wire.shortfalls.push_back({.request = sentence});
    }
    move(model.cgroup, wire.compartment);
    move(model.provisions, wire.provisions);
    move(model.shortfalls, wire.shortfalls);
  }

  static void move(Words& model, schema::Words& wire) { move(model.joined, wire.joined); }

  static void move(Ending& model, schema::Ending& wire) {
    move(model.outcome, wire.outcome);
    move(model.status, wire.status);
    move(model.signal, wire.signal);
    move(model.reason, wire.reason);
    move(model.bad_program, wire.bad_program);
  }

  static void move(DiskLimit& model, schema::DiskLimit& wire) {
    move(model.path, wire.path);
    move(model.read, wire.read);
    move(model.write, wire.write);
    move(model.read_iops, wire.read_iops);
    move(model.write_iops, wire.write_iops);
  }

  static void move(Limits& model, schema::Limits& wire) {
    move(model.cpus, wire.cpus);
    move(model.dedicated, wire.dedicated);
    move(model.pids, wire.pids);
    move(model.cpu_quota, wire.cpu_quota);
    move(model.cpu_weight, wire.cpu_weight);
    move(model.memory, wire.memory);
    move(model.job_memory, wire.job_memory);
    move(model.borrow, wire.borrow);
    if (!model.io_max.empty()) wire.io_max.emplace();
    if (wire.io_max) move(model.io_max, *wire.io_max);
  }

  static void move(CgroupSpec& model, schema::CgroupSpec& wire) {
    move(model.name, wire.name);
    move(model.limits, wire.limits);
    move(model.tier, wire.tier);
    move(model.may_lack_disks, wire.may_lack_disks);
  }

  static void move(Layout& model, schema::Layout& wire) {
    move(model.cgroups, wire.compartments);
    move(model.required, wire.required);
    move(model.reserve_cpus, wire.reserve_cpus);
    move(model.spare_cpus, wire.spare_cpus);
  }

  static void move(Configure& model, schema::Configure& wire) { move(model.layout, wire.layout); }

  static void move(Identity& model, schema::Identity& wire) {
    move(model.uid, wire.uid);
    move(model.gid, wire.gid);
    move(model.groups, wire.groups);
  }

  static void move(ResourceLimit& model, schema::ResourceLimit& wire) {
    move(model.soft, wire.soft);
    move(model.hard, wire.hard);
  }

  static void move(Deference& model, schema::Deference& wire) {
    move(model.policy, wire.policy);
    move(model.io_priority, wire.io_priority);
    move(model.oom_score, wire.oom_score);
  }

  static void move(ExecContext& model, schema::ExecContext& wire) {
    move(model.identity, wire.identity);
    move(model.cwd, wire.cwd);
    move(model.env, wire.env);
    move(model.umask, wire.umask);
    move(model.nice, wire.nice);
    move(model.deference, wire.deference);
    move(model.limits, wire.limits);
    move(model.ignored_signals, wire.ignored_signals);
  }

  static void move(WordCounts& model, schema::WordCounts& wire) {
    move(model.arguments, wire.arguments);
    move(model.variables, wire.variables);
  }

  static void move(Enclosures& model, schema::Enclosures& wire) {
    move(model.input, wire.input);
    move(model.words, wire.words);
  }

  static void move(Launch& model, schema::Launch& wire) {
    move(model.id, wire.id);
    move(model.cgroup, wire.compartment);
    move(model.argv, wire.argv);
    move(model.context, wire.surroundings);
    move(model.timeout, wire.timeout);
    move(model.kill_grace, wire.kill_grace);
    move(model.linger, wire.linger);
    move(model.stdio, wire.stdio);
    move(model.cwd_passed, wire.cwd_passed);
    move(model.input, wire.input);
    move(model.output_path, wire.output_path);
    move(model.output_limit, wire.output_limit);
    move(model.keep_earlier_output, wire.keep_earlier_output);
    move(model.measure_memory, wire.measure_memory);
    move(model.tethered, wire.tethered);
    move(model.note, wire.note);
    move(model.enclosures, wire.enclosures);
    move(model.client, wire.client);
    move(model.append_output, wire.append_output);
    move(model.setuid, wire.setuid);
    move(model.batch, wire.batch);
    move(model.slot, wire.slot);
    move(model.watchdog, wire.watchdog);
  }

  static void move(Signal& model, schema::Signal& wire) {
    move(model.id, wire.id);
    move(model.signal, wire.signal);
  }

  static void move(Stop& model, schema::Stop& wire) {
    move(model.id, wire.id);
    move(model.ending, wire.ending);
    move(model.at_once, wire.at_once);
  }

  static void move(Acknowledge& model, schema::Acknowledge& wire) { move(model.ids, wire.ids); }

  static void move(Recall& model, schema::Recall& wire) { move(model.id, wire.id); }

  static void move(Returned& model, schema::Returned& wire) { move(model.id, wire.id); }

  static void move(Identify& model, schema::Identify& wire) { move(model.pid, wire.pid); }

  static void move(Measure& model, schema::Measure& wire) { move(model.all, wire.all); }

  static void move(SetWatchdog& model, schema::SetWatchdog& wire) {
    move(model.user, wire.user);
    move(model.name, wire.name);
    move(model.until, wire.until);
  }

  static void move(Leftovers& model, schema::Leftovers& wire) {
    move(model.count, wire.count);
    move(model.description, wire.description);
  }

  static void move(Usage& model, schema::Usage& wire) {
    move(model.cpu, wire.cpu);
    move(model.peak_memory, wire.peak_memory);
    move(model.output_bytes, wire.output_bytes);
    move(model.output_dropped, wire.output_dropped);
    move(model.leftovers, wire.leftovers);
    move(model.output_failure, wire.output_failure);
  }

  static void move(Ended& model, schema::Ended& wire) {
    move(model.id, wire.id);
    move(model.ending, wire.ending);
    move(model.usage, wire.usage);
    move(model.started, wire.started);
    move(model.ran, wire.ran);
    move(model.stdout, wire.stdout);
    move(model.stderr, wire.stderr);
    move(model.note, wire.note);
    move(model.stdout_enclosed, wire.stdout_enclosed);
    move(model.stderr_enclosed, wire.stderr_enclosed);
    move(model.slot, wire.slot);
    move(model.successor, wire.successor);
  }

  static void move(Running& model, schema::Running& wire) {
    move(model.id, wire.id);
    move(model.started, wire.started);
    move(model.note, wire.note);
    move(model.slot, wire.slot);
  }

  static void move(Lineage& model, schema::Lineage& wire) {
    move(model.id, wire.id);
    move(model.since, wire.since);
  }

  static void move(Capabilities& model, schema::Capabilities& wire) {
    move(model.answers, wire.answers);
    move(model.enclosures, wire.enclosures);
    move(model.renew_while_busy, wire.renew_while_busy);
    move(model.in_place, wire.in_place);
    move(model.append_output, wire.append_output);
    move(model.lines, wire.lines);
    move(model.borrow, wire.borrow);
    move(model.io_max, wire.io_max);
    move(model.watchdogs, wire.watchdogs);
  }

  static void move(Welcome& model, schema::Welcome& wire) {
    move(model.pid, wire.pid);
    move(model.lineage, wire.lineage);
    move(model.outdated, wire.outdated);
    move(model.cpus, wire.cpus);
    move(model.avoided_cpus, wire.avoided_cpus);
    move(model.running, wire.running);
    move(model.ended, wire.ended);
    move(model.results_to_follow, wire.results_to_follow);
    move(model.capabilities, wire.capabilities);
    move(model.namespaces, wire.namespaces);
  }

  static void move(Provision& model, schema::Provision& wire) {
    move(model.guarantee, wire.guarantee);
    move(model.request, wire.request);
  }

  static void move(Shortfall& model, schema::Shortfall& wire) {
    move(model.guarantee, wire.guarantee);
    move(model.request, wire.request);
    move(model.cause, wire.cause);
    move(model.cure, wire.cure);
  }

  static void move(IsolationReport& model, schema::IsolationReport& wire) {
    move(model.mechanism, wire.mechanism);
    move(model.reserved, wire.reserved);
    move(model.grants, wire.grants);
  }

  static void move(Configured& model, schema::Configured& wire) {
    move(model.error, wire.error);
    move(model.report, wire.report);
  }

  static void move(Identified& model, schema::Identified& wire) { move(model.id, wire.id); }

  static void move(Stall& model, schema::Stall& wire) {
    move(model.some, wire.some);
    move(model.full, wire.full);
  }

  static void move(JobSample& model, schema::JobSample& wire) {
    move(model.job, wire.job);
    move(model.slot, wire.slot);
    move(model.slot_made, wire.slot_made);
    move(model.cpu, wire.cpu);
    move(model.cpu_stall, wire.cpu_stall);
  }

  static void move(Sample& model, schema::Sample& wire) {
    move(model.cgroup, wire.compartment);
    move(model.cpu, wire.cpu);
    move(model.throttled, wire.throttled);
    move(model.memory, wire.memory);
    move(model.cpu_stall, wire.cpu_stall);
    move(model.memory_stall, wire.memory_stall);
    move(model.io_stall, wire.io_stall);
    move(model.reclaimable_memory, wire.reclaimable_memory);
    move(model.jobs, wire.jobs);
  }

  static void move(Measured& model, schema::Measured& wire) {
    move(model.taken, wire.taken);
    move(model.samples, wire.samples);
    move(model.longest_turn, wire.longest_turn);
  }

  static void move(Withdrawal& model, schema::Withdrawal& wire) {
    move(model.cgroup, wire.compartment);
    move(model.cause, wire.cause);
    move(model.cure, wire.cure);
    move(model.escapes, wire.escapes);
  }

  static void move(Withdrawn& model, schema::Withdrawn& wire) {
    move(model.withdrawals, wire.withdrawals);
    move(model.cpus, wire.cpus);
  }

  static void move(Enforced& model, schema::Enforced& wire) { move(model.report, wire.report); }

  static void move(Refused& model, schema::Refused& wire) { move(model.cause, wire.cause); }
};

template <class Wire, class Model>
Wire written(Model& model) {
  Wire wire;
  Mover<true>::move(model, wire);
  return wire;
}

template <class Model, class Wire>
Model read(Wire& wire) {
  Model model;
  Mover<false>::move(model, wire);
  return model;
}

}  // namespace

schema::Request to_schema(KeeperRequest request) { return written<schema::Request>(request); }
KeeperRequest from_schema(schema::Request request) { return read<KeeperRequest>(request); }

schema::Report to_schema(Report report) { return written<schema::Report>(report); }
Report from_schema(schema::Report report) { return read<Report>(report); }

schema::Ended to_schema(Ended ended) { return written<schema::Ended>(ended); }
Ended from_schema(schema::Ended ended) { return read<Ended>(ended); }

schema::Ending to_schema(Ending ending) { return written<schema::Ending>(ending); }
Ending from_schema(schema::Ending ending) { return read<Ending>(ending); }

schema::Layout to_schema(Layout layout) { return written<schema::Layout>(layout); }
Layout from_schema(schema::Layout layout) { return read<Layout>(layout); }

}  // namespace bulkhead::keeper
