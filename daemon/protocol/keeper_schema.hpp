// The bytes between the daemon and its keeper, in the packed format. keeper_protocol.hpp says what they mean.
//
// A keeper outlives upgrades of the daemon, so every name here is for good, and no type of the model appears.
//
//   message = the entry of a request or a report, then the entries of an Envelope
//
// A keeper refuses a request that has anything it does not know. So a request gains only optional fields, which are
// absent unless they matter, or sent only to a keeper with the capability. A daemon skips what it does not know.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/fields.hpp"
#include "base/time.hpp"

namespace bulkhead::keeper::schema {

using Number = std::uint64_t;

// Version 0.1.0 neither sends nor reads it.
struct Envelope {
  std::optional<Number> request;
  std::optional<Number> answers;
  std::optional<Number> heard;
  BULKHEAD_FIELDS(request, answers, heard)
};

BULKHEAD_ENUM(Outcome, succeeded, failed, timed_out, out_of_memory, cancelled, not_started, expired, skipped, lost,
              rejected)
BULKHEAD_ENUM(Tier, critical, normal, sheddable)
BULKHEAD_ENUM(Stdio, passed, captured, logged, file, in_place)

struct Cpus {
  std::vector<unsigned> cpus;
  BULKHEAD_FIELDS(cpus)
};

struct Words {
  std::string joined;
  BULKHEAD_FIELDS(joined)
};

struct Ending {
  Outcome outcome = Outcome::lost;
  int status = 0;
  std::optional<int> signal;
  std::string reason;
  bool bad_program = false;
  BULKHEAD_FIELDS(outcome, status, signal, reason, bad_program)
};

struct DiskLimit {
  std::string path;
  std::optional<Number> read;
  std::optional<Number> write;
  std::optional<Number> read_iops;
  std::optional<Number> write_iops;
  BULKHEAD_FIELDS(path, read, write, read_iops, write_iops)
};

struct Limits {
  Cpus cpus;
  bool dedicated = false;
  std::optional<Number> pids;
  std::optional<unsigned> cpu_quota;
  std::optional<unsigned> cpu_weight;
  std::optional<Number> memory;
  std::optional<Number> job_memory;
  std::optional<Cpus> borrow;
  std::optional<std::vector<DiskLimit>> io_max;
  BULKHEAD_FIELDS(cpus, dedicated, pids, cpu_quota, cpu_weight, memory, job_memory, borrow, io_max)
};

struct CgroupSpec {
  std::string name;
  Limits limits;
  std::optional<Tier> tier;
  std::optional<bool> may_lack_disks;
  BULKHEAD_FIELDS(name, limits, tier, may_lack_disks)
};

struct Layout {
  std::vector<CgroupSpec> compartments;
  bool required = true;
  bool reserve_cpus = false;
  Cpus spare_cpus;
  BULKHEAD_FIELDS(compartments, required, reserve_cpus, spare_cpus)
};

struct Configure {
  static constexpr std::string_view kName = "configure";
  Layout layout;
  BULKHEAD_FIELDS(layout)
};

struct Identity {
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::vector<std::uint32_t> groups;
  BULKHEAD_FIELDS(uid, gid, groups)
};

struct ResourceLimit {
  Number soft = 0;
  Number hard = 0;
  BULKHEAD_FIELDS(soft, hard)
};

struct Deference {
  int policy = 0;
  int io_priority = 0;
  int oom_score = 0;
  BULKHEAD_FIELDS(policy, io_priority, oom_score)
};

struct ExecContext {
  Identity identity;
  std::string cwd = "/";
  Words env;
  unsigned umask = 022;
  int nice = 0;
  Deference deference;
  std::vector<ResourceLimit> limits;
  Number ignored_signals = 0;
  BULKHEAD_FIELDS(identity, cwd, env, umask, nice, deference, limits, ignored_signals)
};

struct WordCounts {
  Number arguments = 0;
  Number variables = 0;
  BULKHEAD_FIELDS(arguments, variables)
};

struct Enclosures {
  bool input = false;
  std::optional<WordCounts> words;
  BULKHEAD_FIELDS(input, words)
};

struct Launch {
  static constexpr std::string_view kName = "launch";
  Number id = 0;
  std::string compartment;
  Words argv;
  ExecContext surroundings;
  std::optional<Duration> timeout;
  Duration kill_grace{};
  std::optional<Duration> linger;
  Stdio stdio = Stdio::passed;
  bool cwd_passed = false;
  std::string input;
  std::string output_path;
  Number output_limit = 0;
  bool keep_earlier_output = false;
  bool measure_memory = false;
  bool tethered = false;
  std::string note;
  std::optional<Enclosures> enclosures;
  std::optional<int> client;
  std::optional<bool> append_output;
  std::optional<bool> setuid;
  std::optional<Number> batch;
  std::optional<unsigned> slot;
  std::optional<std::string> watchdog;
  BULKHEAD_FIELDS(id, compartment, argv, surroundings, timeout, kill_grace, linger, stdio, cwd_passed, input,
                  output_path, output_limit, keep_earlier_output, measure_memory, tethered, note, enclosures, client,
                  append_output, setuid, batch, slot, watchdog)
};

struct Signal {
  static constexpr std::string_view kName = "signal";
  Number id = 0;
  int signal = 0;
  BULKHEAD_FIELDS(id, signal)
};

struct Stop {
  static constexpr std::string_view kName = "stop";
  Number id = 0;
  Ending ending;
  bool at_once = false;
  BULKHEAD_FIELDS(id, ending, at_once)
};

struct Acknowledge {
  static constexpr std::string_view kName = "acknowledge";
  std::vector<Number> ids;
  BULKHEAD_FIELDS(ids)
};

struct Identify {
  static constexpr std::string_view kName = "identify";
  int pid = 0;
  BULKHEAD_FIELDS(pid)
};

struct Measure {
  static constexpr std::string_view kName = "measure";
  bool all = false;
  BULKHEAD_FIELDS(all)
};

struct Shutdown {
  static constexpr std::string_view kName = "shutdown";
  BULKHEAD_FIELDS()
};

struct Renew {
  static constexpr std::string_view kName = "renew";
  BULKHEAD_FIELDS()
};

struct SetWatchdog {
  static constexpr std::string_view kName = "set_watchdog";
  std::uint32_t user = 0;
  std::string name;
  Instant until;
  BULKHEAD_FIELDS(user, name, until)
};

struct Recall {
  static constexpr std::string_view kName = "recall";
  Number id = 0;
  BULKHEAD_FIELDS(id)
};

// In the order of keeper::KeeperRequest.
using Request =
    std::variant<Configure, Launch, Signal, Stop, Acknowledge, Identify, Measure, Shutdown, Renew, Recall, SetWatchdog>;

struct Leftovers {
  unsigned count = 0;
  std::string description;
  BULKHEAD_FIELDS(count, description)
};

struct Usage {
  std::optional<Duration> cpu;
  std::optional<Number> peak_memory;
  Number output_bytes = 0;
  Number output_dropped = 0;
  std::optional<Leftovers> leftovers;
  std::optional<std::string> output_failure;
  BULKHEAD_FIELDS(cpu, peak_memory, output_bytes, output_dropped, leftovers, output_failure)
};

struct Ended {
  static constexpr std::string_view kName = "ended";
  Number id = 0;
  Ending ending;
  Usage usage;
  WallTime started;
  Duration ran{};
  std::string stdout;
  std::string stderr;
  std::string note;
  bool stdout_enclosed = false;
  bool stderr_enclosed = false;
  std::optional<unsigned> slot;
  std::optional<Number> successor;
  BULKHEAD_FIELDS(id, ending, usage, started, ran, stdout, stderr, note, stdout_enclosed, stderr_enclosed, slot,
                  successor)
};

struct Running {
  Number id = 0;
  Instant started;
  std::string note;
  std::optional<unsigned> slot;
  BULKHEAD_FIELDS(id, started, note, slot)
};

struct Lineage {
  Number id = 0;
  WallTime since;
  BULKHEAD_FIELDS(id, since)
};

struct Capabilities {
  bool answers = false;
  bool enclosures = false;
  bool renew_while_busy = false;
  std::optional<bool> in_place;
  std::optional<bool> append_output;
  std::optional<bool> lines;
  std::optional<bool> borrow;
  std::optional<bool> io_max;
  std::optional<bool> watchdogs;
  BULKHEAD_FIELDS(answers, enclosures, renew_while_busy, in_place, append_output, lines, borrow, io_max, watchdogs)
};

struct Welcome {
  static constexpr std::string_view kName = "welcome";
  int pid = 0;
  Lineage lineage;
  bool outdated = false;
  Cpus cpus;
  Cpus avoided_cpus;
  std::vector<Running> running;
  std::vector<Ended> ended;
  Number results_to_follow = 0;
  Capabilities capabilities;
  std::optional<std::string> namespaces;
  BULKHEAD_FIELDS(pid, lineage, outdated, cpus, avoided_cpus, running, ended, results_to_follow, capabilities,
                  namespaces)
};

// A guarantee is a string, so that one which the daemon does not know spoils no report.
struct Provision {
  std::string guarantee;
  std::string request;
  BULKHEAD_FIELDS(guarantee, request)
};

struct Shortfall {
  std::string guarantee;
  std::string request;
  std::string cause;
  std::string cure;
  BULKHEAD_FIELDS(guarantee, request, cause, cure)
};

struct Grant {
  std::string compartment;
  std::vector<std::string> enforced;  // Version 0.1.0 has only these two, which are sentences.
  std::vector<std::string> missing;
  std::vector<Provision> provisions;
  std::vector<Shortfall> shortfalls;
  BULKHEAD_FIELDS(compartment, enforced, missing, provisions, shortfalls)
};

struct IsolationReport {
  std::string mechanism;
  bool reserved = false;
  std::vector<Grant> grants;
  BULKHEAD_FIELDS(mechanism, reserved, grants)
};

struct Configured {
  static constexpr std::string_view kName = "configured";
  std::optional<std::string> error;
  IsolationReport report;
  BULKHEAD_FIELDS(error, report)
};

struct Identified {
  static constexpr std::string_view kName = "identified";
  std::optional<Number> id;
  BULKHEAD_FIELDS(id)
};

struct Stall {
  Duration some{};
  Duration full{};
  BULKHEAD_FIELDS(some, full)
};

struct JobSample {
  Number job = 0;
  Number slot = 0;
  Instant slot_made;
  Duration cpu{};
  std::optional<Duration> cpu_stall;
  BULKHEAD_FIELDS(job, slot, slot_made, cpu, cpu_stall)
};

struct Sample {
  std::string compartment;
  std::optional<Duration> cpu;
  std::optional<Duration> throttled;
  std::optional<Number> memory;
  std::optional<Stall> cpu_stall;
  std::optional<Stall> memory_stall;
  std::optional<Stall> io_stall;
  std::vector<JobSample> jobs;
  std::optional<Number> reclaimable_memory;
  BULKHEAD_FIELDS(compartment, cpu, throttled, memory, cpu_stall, memory_stall, io_stall, jobs, reclaimable_memory)
};

struct Measured {
  static constexpr std::string_view kName = "measured";
  Instant taken;
  std::vector<Sample> samples;
  std::optional<Duration> longest_turn;
  BULKHEAD_FIELDS(taken, samples, longest_turn)
};

struct Withdrawal {
  std::string compartment;
  std::string cause;
  std::string cure;
  bool escapes = false;
  BULKHEAD_FIELDS(compartment, cause, cure, escapes)
};

struct Withdrawn {
  static constexpr std::string_view kName = "withdrawn";
  std::vector<Withdrawal> withdrawals;
  Cpus cpus;
  BULKHEAD_FIELDS(withdrawals, cpus)
};

struct Enforced {
  static constexpr std::string_view kName = "enforced";
  IsolationReport report;
  BULKHEAD_FIELDS(report)
};

struct Leaving {
  static constexpr std::string_view kName = "leaving";
  BULKHEAD_FIELDS()
};

struct Refused {
  static constexpr std::string_view kName = "refused";
  std::string cause;
  BULKHEAD_FIELDS(cause)
};

struct Returned {
  static constexpr std::string_view kName = "returned";
  Number id = 0;
  BULKHEAD_FIELDS(id)
};

// In the order of keeper::Report.
using Report =
    std::variant<Welcome, Configured, Ended, Identified, Measured, Withdrawn, Enforced, Leaving, Refused, Returned>;

// What a keeper that stops leaves on disk for the next.
struct Handover {
  Lineage lineage;
  std::vector<Ended> results;
  BULKHEAD_FIELDS(lineage, results)
};

}  // namespace bulkhead::keeper::schema
