// All that can happen to the lifecycle. An event about a request or a job that is gone does nothing.
#pragma once

#include <map>

#include "common/model/cgroup_spec.hpp"
#include "common/model/saved_job.hpp"
#include "core/lifecycle/job.hpp"

namespace bulkhead::lifecycle {

struct Now {
  Instant instant;
  WallTime wall;

  [[nodiscard]] Instant instant_of(WallTime past) const { return instant - std::max(wall - past, 0us); }
};

// What a read of the store has found. It must have been asked for after the last write that the lifecycle had wanted
// by then, and be told before the result of any later write. Then no job is missing from both it and the table.
struct History {
  std::map<JobId, Report> jobs;
  std::map<std::string, JobId> tokens;
};

// From callers. A request is opened, gets one LastReply, and is closed.

struct Open {
  RequestId request = 0;
  std::optional<Deadline> deadline = {};
  Uid user = 0;
  bool is_a_pipe = false;
};

// The caller belongs to that job. It comes before the request's first job.
struct Nest {
  RequestId request = 0;
  JobId parent = 0;
};

struct OpenBatch {
  RequestId request = 0;
  std::string pool;
  std::optional<unsigned> share;
  bool fail_fast = false;
  std::optional<WallTime> first_sent = {};
  bool is_whole = false;  // One with a deadline always is.
  SharedClaim claim = {};
};

// Asks for a job: one that the store owns if `launch` is set, and else one that the request owns. Its pool must exist.
struct Offer {
  RequestId request = 0;
  JobRecord record;  // Without an id.
  std::string token = {};
  std::optional<WallTime> first_sent = {};
  const History* history = nullptr;  // Of the token, unless it is new, and of `after`.
  std::shared_ptr<const Program> launch = {};
  Executor executor = Executor::process;
  Streams streams = Streams::ready;
  std::uint64_t index = 0;
  int client = 0;
  bool may_go_ahead = false;
};

// In place of an Offer: takes over an earlier daemon's lease.
struct ResumeLease {
  RequestId request = 0;
  JobId job = 0;
};

struct ReturnLease {
  JobId job = 0;
  bool has_failed = false;
};

// Asks for the results of jobs that others own.
struct Watch {
  RequestId request = 0;
  std::vector<JobId> jobs;
  const History* history = nullptr;
};

// Nothing more will be offered or watched.
struct Seal {
  RequestId request = 0;
};

struct Signal {
  RequestId request = 0;
  int signal = 0;
  bool ends_programs = false;
};

// Cancels the request's own jobs, and waits for no others.
struct GiveUp {
  RequestId request = 0;
};

// As GiveUp, and nothing more is said of it. What was being delivered has not arrived.
struct Close {
  RequestId request = 0;
};

// The request is released when a crash could no longer undo this.
struct Cancel {
  RequestId request = 0;
  std::vector<JobId> jobs;
  Ending ending;
};

// Cancels the jobs of another request, which is a batch, and those that it still offers.
struct CallOff {
  RequestId batch = 0;
  Ending ending;
};

// For a job that has not started. The request is released when the store has been told.
struct SetPriority {
  RequestId request = 0;
  JobId job = 0;
  int priority = 0;
};

// From the jobserver of the request's job.
struct ReportTokens {
  RequestId request = 0;
  TokenReport report;
};

struct StreamsCame {
  JobId job = 0;
};

// The kernel has the reply.
struct Delivered {
  RequestId request = 0;
  JobId job = 0;
};

// The answers to Unclaimed.

struct Disclaim {
  JobId job = 0;
};

struct ClientIsStopped {
  JobId job = 0;
};

// From executors.

struct Exited {
  JobId job = 0;
  Ending ending;
  Usage usage = {};
  std::optional<WallTime> started = {};
  Duration ran{};
  Output output = {};
  std::optional<unsigned> launch = {};  // Which of the job's launches it was, if that may not be the latest.
};

// The job's first process has exited, and the job has waited a while for the others, which the text names.
struct Lingers {
  JobId job = 0;
  std::string text;
};

// An item that was handed over ahead has started. It follows the end of the one whose slot it has, in the same round.
struct Began {
  JobId job = 0;
  unsigned slot = 0;
};

// In place of a launch, or of passing streams. The job ends so, or with no ending as its last attempt did.
struct Declined {
  JobId job = 0;
  std::optional<Ending> ending = {};
};

// Nothing has run, and it may be tried again.
struct NotLaunched {
  JobId job = 0;
};

// A keeper has said all that it has.
struct KeeperReady {
  LineageId lineage = 0;
  WallTime since;
  std::vector<JobId> running;
  std::vector<Exited> ended;
  bool takes_launches = true;
};

// The keeper has gone or is going.
struct HoldLaunches {};

// From the store.

enum class StoreState : unsigned char {
  writable,
  failing,
  unusable,  // Until the daemon restarts.
};

struct StoreChanged {
  StoreState state = StoreState::writable;
};

struct Inserted {
  JobId job = 0;
  std::optional<std::string> error = {};
};

struct StartCommitted {
  JobId job = 0;
  bool succeeded = false;
  std::shared_ptr<const Program> launch = {};  // None if the store does not have the job.
};

struct StopSaved {
  JobId job = 0;
};

struct Recorded {
  JobId job = 0;
  bool succeeded = false;
};

struct Synced {
  RequestId request = 0;
};

// From an earlier daemon: first what the keeper has, then the store's jobs by id, the leases, and then KeeperReady.

struct KeptJob {
  Note note;
  Instant since;
  Report recorded = {};  // If the store has its outcome.
};

struct RestoreKept {
  std::map<JobId, KeptJob> jobs;
};

struct RestoreStored {
  PendingJob job;
  std::vector<JobId> after;  // Those that have yet to succeed.
};

struct RestoreLease {
  SavedLease lease;
};

// From the operator and the kernel.

// `controls` are those that an earlier daemon had.
struct Configure {
  std::vector<PoolSpec> pools;
  std::vector<PoolSpec> retiring = {};
  std::map<std::string, PoolControl> controls = {};
};

struct Control {
  std::string pool;
  PoolControl control;
};

struct SetLostCpus {
  std::string pool;
  bool has_lost_cpus = false;
};

struct Sampled {
  std::vector<Sample> samples;
  Instant taken;
};

// Cancels all but the detached jobs and the leases that can wait for the next daemon.
struct Shutdown {
  Ending ending;
};

using Event = std::variant<Open, Nest, OpenBatch, Offer, ResumeLease, ReturnLease, Watch, Seal, Signal, GiveUp, Close,
                           Cancel, CallOff, SetPriority, ReportTokens, StreamsCame, Delivered, Disclaim,
                           ClientIsStopped, Exited, Lingers, Began, Declined, NotLaunched, KeeperReady, HoldLaunches,
                           StoreChanged, Inserted, StartCommitted, StopSaved, Recorded, Synced, RestoreKept,
                           RestoreStored, RestoreLease, Configure, Control, SetLostCpus, Sampled, Shutdown>;

}  // namespace bulkhead::lifecycle
