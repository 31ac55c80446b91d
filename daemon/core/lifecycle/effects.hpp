// What the lifecycle asks the world to do, and tells it. Effects are carried out in order, and their pointers hold
// until the next round begins.
#pragma once

#include "common/model/saved_job.hpp"
#include "core/lifecycle/job.hpp"
#include "core/policy/effects.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::lifecycle {

// For the store, which must apply writes in this order. Each is answered by the event beside it.

struct Insert {  // Inserted
  PendingJob job;
  std::string token;
  std::shared_ptr<const Program> launch;
  std::vector<JobId> after;
};

struct CommitStart {  // StartCommitted
  PendingJob job;
};

// One with a stop is tried until it succeeds, and answered by StopSaved.
struct Save {
  PendingJob job;
};

struct Record {  // Recorded
  enum class Urgency : unsigned char {
    lazy,
    now,
    insistent,  // It is tried until it succeeds, and no later write succeeds before it.
  };

  Report report;
  std::string token;
  Urgency urgency = Urgency::lazy;
};

// Answered when the writes so far have been tried, and the keeper has been sent all that is for it.
struct Sync {  // Synced
  RequestId request = 0;
};

using StoreEffect = std::variant<Insert, CommitStart, Save, Record, Sync>;

// For executors.

// Answered by Exited, Declined or NotLaunched.
struct Launch {
  const Job* job = nullptr;
  std::optional<RequestId> owner;         // It knows what to run,
  std::shared_ptr<const Program> stored;  // or else the store does.
  std::optional<Duration> timeout;
};

struct Stop {
  const Job* job = nullptr;
  Ending ending;
};

// Answered by NotLaunched, unless the item has begun.
struct Recall {
  JobId job = 0;
};

struct SendSignal {
  JobId job = 0;
  int signal = 0;
};

// The keeper may forget the job's result.
struct Acknowledge {
  JobId job = 0;
};

// Its client has not come back in time.
struct Unclaimed {
  const Job* job = nullptr;
};

// The next daemon must know of a lease from before its holder does until its slot is free.
struct NoteLease {
  const Job* job = nullptr;
};

struct ForgetLease {
  JobId job = 0;
};

using ExecutorEffect = std::variant<Launch, Stop, Recall, SendSignal, Acknowledge, Unclaimed, NoteLease, ForgetLease>;

// For a request.

struct BatchOpened {
  JobId batch = 0;
};

// The detached job is on disk.
struct Accepted {
  JobId job = 0;
  std::shared_ptr<const JobRecord> twin = {};  // If it was there before, under the same key.
};

// Answered by StreamsCame or Declined.
struct AskForStreams {
  JobId job = 0;
  std::uint64_t index = 0;
};

// Its lease has a slot.
struct Leased {
  JobId job = 0;
};

// Something for people about one of its own jobs, which goes on.
struct Remark {
  JobId job = 0;
  std::string text;
};

// The result of one of its own jobs, answered by Delivered, or of one that it watches.
struct Deliver {
  Report report;
  std::uint64_t index = 0;
  Output output = {};
};

// Its jobs are being cancelled, as are any that it still offers.
struct CalledOff {
  std::string reason;
};

struct NoId {
  std::string error;
};

struct NotStored {
  std::string error;
};

struct NoSuchJob {
  JobId job = 0;
};

struct TokenInUse {};

// The job that had the key has gone, so the same offer can be made anew.
struct OfferAgain {};

// The job is cancelled, but the store does not know.
struct NotDurable {};

using Refusal = std::variant<Rejected, policy::TooDeep, policy::Cycle, policy::ClaimDeadlock, NoId, NotStored,
                             NoSuchJob, TokenInUse, OfferAgain, NotDurable>;

// The last reply may go out.
struct LastReply {
  std::optional<Refusal> refusal;
};

struct ForRequest {
  template <class What>
  ForRequest(RequestId to, What message) : request(to), what(std::move(message)) {}

  RequestId request = 0;
  std::variant<BatchOpened, Accepted, AskForStreams, Leased, TokenOrder, Remark, Deliver, CalledOff, LastReply> what;
};

// For anybody who cares.

struct JobQueued {
  const Job* job = nullptr;
};

struct JobStarted {
  const Job* job = nullptr;
};

struct JobRetried {
  const Job* job = nullptr;
};

struct JobFinished {
  Report report;
};

struct PoolMeasured {
  const policy::Pool* pool = nullptr;
  Instant taken;
};

using Notice = std::variant<JobQueued, JobStarted, JobRetried, JobFinished, Rejected, PoolMeasured, policy::PoolChanged,
                            policy::CircuitChanged, policy::SheddingChanged, policy::Emptied>;

// Those for the store are large and rare, and lie apart so that the others stay small.
using Effect = std::variant<std::unique_ptr<StoreEffect>, ExecutorEffect, ForRequest, Notice>;

}  // namespace bulkhead::lifecycle
