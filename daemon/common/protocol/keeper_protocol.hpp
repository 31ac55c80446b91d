// The private protocol between the daemon and its keeper, in the packed format.
//
//   message = the entry of a request or a report, under its kName, then the entries `request`, `answers` and `heard`
//
// Every request has an id and an answer: `Refused`, or else the report that it asks for. A launch is answered by its
// result. A request that asks for nothing is answered by `heard` on the next report, which saves the daemon a wake-up.
//
// A keeper outlives upgrades of the daemon, so the names of these fields, and of the model's that they hold, are for
// good. A keeper refuses a request that has anything it does not know, and a daemon skips what it does not know.
//
// To add a field, declare it with a blank default (absent, empty, zero or false) and name it in BULKHEAD_FIELDS. It
// is left out of the bytes while it is blank, so an older keeper refuses only the requests that use it. To add a
// message, give it a kName and a place in its variant.
#pragma once

#include <variant>

#include "common/base/payload.hpp"
#include "common/model/cgroup_spec.hpp"

namespace bulkhead::keeper {

// The version of the protocol, which a keeper says in its welcome. It rises with each release that changes a message:
// release 0.1.0 spoke 1, and 0.2.0 spoke 2.
constexpr unsigned kProtocol = 3;
constexpr unsigned kOldestProtocol = 2;  // That a daemon can work with.

constexpr std::size_t kLongestMessage = std::size_t{256} << 20U;

inline std::string socket_path(const std::string& state_dir) { return state_dir + "/keeper.sock"; }

// Where a process's output goes. `passed` takes stdin, stdout and stderr from the message's descriptors. With
// `in_place` the caller has made the process, and passes a socket and a pidfd in their stead: see in_place.hpp.
BULKHEAD_ENUM(Stdio, passed, captured, logged, file, in_place)

struct Configure {
  static constexpr std::string_view kName = "configure";
  Layout layout;
  BULKHEAD_FIELDS(layout)
};

struct WordCounts {
  std::uint64_t arguments = 0;
  std::uint64_t variables = 0;
  BULKHEAD_FIELDS(arguments, variables)
};

// The parts of a launch that travel in sealed files, and are empty in the message.
struct Enclosures {
  bool input = false;
  std::optional<WordCounts> words;  // The arguments and then the environment, each with its NUL.
  BULKHEAD_FIELDS(input, words)
};

// Its descriptors are, as far as it has them: stdin, stdout, stderr, the working folder, the input and the words.
// A result that is held for the same id is dropped.
struct Launch {
  static constexpr std::string_view kName = "launch";
  JobId id = 0;
  std::string cgroup;
  Words argv;
  ExecContext context;
  std::optional<Duration> timeout;
  Duration kill_grace{};
  std::optional<Duration> linger;  // Without it, the other processes are ended as soon as the first has exited.
  Stdio stdio = Stdio::passed;
  bool cwd_passed = false;
  Payload input;            // Its stdin, unless that is `passed`.
  std::string output_path;  // The log's folder for `logged`, the user's file for `file`.
  std::uint64_t output_limit = 0;
  bool keep_earlier_output = false;  // The user's file holds an earlier attempt's, and is renamed.
  bool measure_memory = false;
  bool tethered = false;  // It serves this daemon, which passed pipes of its own: it is killed when the daemon goes.
  std::string note;       // For the next daemon; the keeper does not read it.
  std::optional<Enclosures> enclosures;  // Absent if it has none.
  std::optional<int> client;             // With `in_place`, the pid of the process's parent.
  bool append_output = false;            // The user's file is neither emptied nor renamed.
  bool setuid = false;                   // It gains from setuid programs.

  // An item without a slot is handed over ahead. It waits in its batch's line, and starts in the slot of the next item
  // that succeeds. Any other end of an item returns the whole line, as does a signal for one in it. A line does not
  // outlast its daemon.
  std::optional<JobId> batch = {};
  std::optional<unsigned> slot = {};

  std::string watchdog = {};  // One of its user's, by name.
  BULKHEAD_FIELDS(id, BULKHEAD_AS(compartment) cgroup, argv, BULKHEAD_AS(surroundings) context, timeout, kill_grace,
                  linger, stdio, cwd_passed, input, output_path, output_limit, keep_earlier_output, measure_memory,
                  tethered, note, enclosures, client, append_output, setuid, batch, slot, watchdog)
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

// For an item that was handed over ahead. It is answered by `Returned`, unless the item has left its line.
struct Recall {
  static constexpr std::string_view kName = "recall";
  JobId id = 0;
  BULKHEAD_FIELDS(id)
};

struct Acknowledge {
  static constexpr std::string_view kName = "acknowledge";
  std::vector<JobId> ids;
  BULKHEAD_FIELDS(ids)
};

// Which job does this process belong to?
struct Identify {
  static constexpr std::string_view kName = "identify";
  int pid = 0;
  BULKHEAD_FIELDS(pid)
};

struct Measure {
  static constexpr std::string_view kName = "measure";
  bool all = false;  // Also the cgroups in which nothing has run since the last time.
  BULKHEAD_FIELDS(all)
};

// Ends all jobs, removes the cgroups and exits.
struct Shutdown {
  static constexpr std::string_view kName = "shutdown";
  BULKHEAD_FIELDS()
};

// Become the program that is now installed, or else stay. Either way the link drops, and a new welcome follows.
struct Renew {
  static constexpr std::string_view kName = "renew";
  BULKHEAD_FIELDS()
};

// At `until`, the jobs under this watchdog are killed and end as `lost`.
struct SetWatchdog {
  static constexpr std::string_view kName = "set_watchdog";
  Uid user = 0;
  std::string name;
  Instant until;
  BULKHEAD_FIELDS(user, name, until)
};

using KeeperRequest =
    std::variant<Configure, Launch, Signal, Stop, Acknowledge, Identify, Measure, Shutdown, Renew, Recall, SetWatchdog>;

// A process tree is gone. The keeper holds this until it is acknowledged, unless the launch was tethered.
struct Ended {
  static constexpr std::string_view kName = "ended";
  JobId id = 0;
  Ending ending;
  Usage usage;
  WallTime started;
  Duration ran{};
  Payload stdout;
  Payload stderr;
  std::string note;              // Only in a welcome.
  bool stdout_enclosed = false;  // It is a sealed file among the message's descriptors, which the link maps.
  bool stderr_enclosed = false;
  std::optional<unsigned> slot = {};    // Of an item that has had one,
  std::optional<JobId> successor = {};  // and the item that has it now.
  BULKHEAD_FIELDS(id, ending, usage, started, ran, stdout, stderr, note, stdout_enclosed, stderr_enclosed, slot,
                  successor)
};

// A job's first process has exited, and the job has waited a while for the others. It comes once, and is not held.
struct Lingering {
  static constexpr std::string_view kName = "lingering";
  JobId id = 0;
  std::string remark;  // It names them, for the job's user.
  BULKHEAD_FIELDS(id, remark)
};

// An item that was handed over ahead has not run, and is forgotten.
struct Returned {
  static constexpr std::string_view kName = "returned";
  JobId id = 0;
  BULKHEAD_FIELDS(id)
};

struct Running {
  JobId id = 0;
  Instant started;
  std::string note;
  std::optional<unsigned> slot = {};
  BULKHEAD_FIELDS(id, started, note, slot)
};

// Keepers of one lineage have each handed all their results to the next. So a launch that was meant for this lineage,
// and of which its keeper knows nothing, never happened.
struct Lineage {
  std::uint64_t id = 0;
  WallTime since;
  BULKHEAD_FIELDS(id, since)
};

// The first message to each daemon. By then the keeper has read all that the last one sent. A launch that waits for its
// turn counts as running.
struct Welcome {
  static constexpr std::string_view kName = "welcome";
  int pid = 0;
  Lineage lineage;
  bool outdated = false;
  CpuSet cpus;          // Those that pools may be given.
  CpuSet avoided_cpus;  // Those that it was started without, as by CPUAffinity=.
  std::vector<Running> running;
  std::vector<Ended> ended;
  // Those with enclosures come as the next messages. The link adds them to `ended`.
  std::uint64_t results_to_follow = 0;
  std::string namespaces;  // Those of the jobs that it spawns.
  unsigned protocol = 0;
  BULKHEAD_FIELDS(pid, lineage, outdated, cpus, avoided_cpus, running, ended, results_to_follow, namespaces, protocol)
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
  std::optional<Duration> longest_turn;  // Of the keeper's loop.
  BULKHEAD_FIELDS(taken, samples, longest_turn)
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

// Nothing of the request was carried out.
struct Refused {
  static constexpr std::string_view kName = "refused";
  std::string cause;
  BULKHEAD_FIELDS(cause)
};

using Report = std::variant<Welcome, Configured, Ended, Identified, Measured, Withdrawn, Enforced, Leaving, Refused,
                            Returned, Lingering>;

// They rise from 1 on each connection. 0 is none.
using RequestId = std::uint64_t;

struct ReceivedRequest {
  RequestId id = 0;
  Result<KeeperRequest> request;  // Or why it must be refused.
};

struct NumberedReport {
  Report report;
  RequestId answers = 0;
  RequestId heard = 0;  // The requests up to this one are accepted, unless they have been refused by now.
};

// The id is added apart, since a large request is encoded before its place in the order is known.
std::string encode_request(const KeeperRequest& request);
void add_request_id(std::string& message, RequestId id);
ReceivedRequest decode_request(std::string_view message);

std::string encode_report(const NumberedReport& report);
// Nothing for a message that is unknown or malformed.
std::optional<NumberedReport> decode_report(std::string_view message);

}  // namespace bulkhead::keeper
