// The private protocol between the daemon and its keeper, in the packed format.
//
// A keeper outlives upgrades of the daemon. So messages only ever gain fields whose absence is harmless, and each side
// ignores a message that it does not know.
#pragma once

#include <variant>

#include "base/packed.hpp"
#include "model/cgroup_spec.hpp"

namespace bulkhead::keeper {

constexpr std::size_t kLongestMessage = std::size_t{256} << 20U;

inline std::string socket_path(const std::string& state_dir) { return state_dir + "/keeper.sock"; }

// Where a process's output goes. `passed` takes stdin, stdout and stderr from the message's descriptors.
BULKHEAD_ENUM(Stdio, passed, captured, logged, file)

struct Configure {
  static constexpr std::string_view kName = "configure";
  Layout layout;
  BULKHEAD_FIELDS(layout)
};

// The last descriptor is the working folder if `cwd_passed`. A result that is held for the same id is dropped.
struct Launch {
  static constexpr std::string_view kName = "launch";
  JobId id = 0;
  std::string compartment;
  Words argv;
  ExecContext surroundings;
  std::optional<Duration> timeout;
  Duration kill_grace{};
  std::optional<Duration> linger;  // Without it, the other processes are ended as soon as the first has exited.
  Stdio stdio = Stdio::passed;
  bool cwd_passed = false;
  std::string input;        // Its stdin, unless that is `passed`.
  std::string output_path;  // The log's folder for `logged`, the user's file for `file`.
  std::uint64_t output_limit = 0;
  bool keep_earlier_output = false;  // The user's file holds an earlier attempt's, and is renamed.
  bool measure_memory = false;
  bool tethered = false;  // It serves this daemon, which passed pipes of its own: it is killed when the daemon goes.
  std::string note;       // For the next daemon; the keeper does not read it.
  BULKHEAD_FIELDS(id, compartment, argv, surroundings, timeout, kill_grace, linger, stdio, cwd_passed, input,
                  output_path, output_limit, keep_earlier_output, measure_memory, tethered, note)
};

struct Signal {
  static constexpr std::string_view kName = "signal";
  JobId id = 0;
  int signal = 0;
  BULKHEAD_FIELDS(id, signal)
};

struct Stop {
  static constexpr std::string_view kName = "stop";
  JobId id = 0;
  Ending ending;
  bool at_once = false;  // Without the grace.
  BULKHEAD_FIELDS(id, ending, at_once)
};

struct Acknowledge {
  static constexpr std::string_view kName = "acknowledge";
  std::vector<JobId> ids;
  BULKHEAD_FIELDS(ids)
};

// Which job does this process belong to? The answers come in the order of the questions.
struct Identify {
  static constexpr std::string_view kName = "identify";
  int pid = 0;
  BULKHEAD_FIELDS(pid)
};

struct Measure {
  static constexpr std::string_view kName = "measure";
  bool all = false;  // Also the compartments in which nothing has run since the last time.
  BULKHEAD_FIELDS(all)
};

// Ends all jobs, removes the cgroups and exits.
struct Shutdown {
  static constexpr std::string_view kName = "shutdown";
  BULKHEAD_FIELDS()
};

// No job is running: become the program that is now installed.
struct Renew {
  static constexpr std::string_view kName = "renew";
  BULKHEAD_FIELDS()
};

using KeeperRequest = std::variant<Configure, Launch, Signal, Stop, Acknowledge, Identify, Measure, Shutdown, Renew>;

// A process tree is gone. The keeper holds this until it is acknowledged, unless the launch was tethered.
struct Ended {
  static constexpr std::string_view kName = "ended";
  JobId id = 0;
  Ending ending;
  Usage usage;
  WallTime started;
  Duration ran{};
  std::string stdout;
  std::string stderr;
  std::string note;  // Only in a welcome.
  BULKHEAD_FIELDS(id, ending, usage, started, ran, stdout, stderr, note)
};

struct Running {
  JobId id = 0;
  Instant started;
  std::string note;
  BULKHEAD_FIELDS(id, started, note)
};

// Keepers of one lineage have each handed all their results to the next. So a launch that was meant for this lineage,
// and of which its keeper knows nothing, never happened.
struct Lineage {
  std::uint64_t id = 0;
  WallTime since;
  BULKHEAD_FIELDS(id, since)
};

// The first message to each daemon. By then the keeper has read all that the last one sent.
struct Welcome {
  static constexpr std::string_view kName = "welcome";
  int pid = 0;
  Lineage lineage;
  bool outdated = false;
  CpuSet cpus;          // Those that pools may be given.
  CpuSet avoided_cpus;  // Those that it was started without, as by CPUAffinity=.
  std::vector<Running> running;
  std::vector<Ended> ended;
  BULKHEAD_FIELDS(pid, lineage, outdated, cpus, avoided_cpus, running, ended)
};

struct Configured {
  static constexpr std::string_view kName = "configured";
  std::optional<std::string> error;  // Then the layout before it still holds.
  IsolationReport report;
  BULKHEAD_FIELDS(error, report)
};

struct Identified {
  static constexpr std::string_view kName = "identified";
  std::optional<JobId> id;
  BULKHEAD_FIELDS(id)
};

struct Measured {
  static constexpr std::string_view kName = "measured";
  Instant taken;
  std::vector<Sample> samples;
  BULKHEAD_FIELDS(taken, samples)
};

// All that the kernel has withdrawn and that could not be repaired. Sent whenever it changes.
struct Withdrawn {
  static constexpr std::string_view kName = "withdrawn";
  std::vector<Withdrawal> withdrawals;
  CpuSet cpus;  // As in the welcome.
  BULKHEAD_FIELDS(withdrawals, cpus)
};

// A limit that had to wait has come to hold. It replaces the report of the last `Configured`.
struct Enforced {
  static constexpr std::string_view kName = "enforced";
  IsolationReport report;
  BULKHEAD_FIELDS(report)
};

// The keeper is stopping, and launches no more.
struct Leaving {
  static constexpr std::string_view kName = "leaving";
  BULKHEAD_FIELDS()
};

using Report = std::variant<Welcome, Configured, Ended, Identified, Measured, Withdrawn, Enforced, Leaving>;

std::string encode(const KeeperRequest& order);
std::string encode(const Report& report);

// Nothing for a message that is unknown or malformed.
std::optional<KeeperRequest> decode_order(std::string_view message);
std::optional<Report> decode_report(std::string_view message);

}  // namespace bulkhead::keeper
