// What clients and bridges keep in JetStream, as JSON. Hosts are upgraded one by one, so it gains only optional fields.
#pragma once

#include "common/protocol/views.hpp"

namespace bulkhead::cluster {

// A job as it was submitted. It stays in its pool's queue until the job has finished.
struct Order {
  JobId id = 0;
  std::string pool;
  Words argv;
  Bytes stdin;
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  unsigned retries = 0;
  std::optional<std::string> key;
  std::string user;  // Who submitted it, by their own word.
  Uid uid = 0;
  WallTime submitted_at;
  // The sequence in the history at which the id was drawn, so all of the job's states come later. Where it is missing,
  // the id is that sequence.
  std::optional<std::uint64_t> drawn_at = {};
  BULKHEAD_FIELDS(id, pool, argv, stdin, timeout, queue_timeout, retries, key, user, uid, submitted_at, drawn_at)
};

// One host's right to run a job.
struct Hold {
  std::string host;
  std::string daemon;   // Tells two hosts of one name apart.
  std::string receipt;  // Where the job's order is acknowledged.
  Duration timeout{};
  WallTime renewed_at;
  unsigned earlier_attempts = 0;
  std::optional<JobId> local_id = {};
  BULKHEAD_FIELDS(host, daemon, receipt, timeout, renewed_at, earlier_attempts, local_id)
};

// What the job that has a key asks for.
struct KeyClaim {
  std::string pool;
  std::string fingerprint;  // Of its command, input and options.
  bool operator==(const KeyClaim&) const = default;
  BULKHEAD_FIELDS(pool, fingerprint)
};

// The state of a job. One that has only been queued has none stored.
struct State {
  std::uint64_t follows = 0;  // The sequence of the state that this one replaces.
  api::Job job;
  unsigned retries = 0;
  std::optional<Duration> queue_timeout;
  unsigned holds = 0;          // So far.
  std::uint64_t renewals = 0;  // Of them all.
  std::optional<Hold> hold;
  std::optional<std::string> cancelled_by;
  std::optional<std::uint64_t> drawn_at = {};  // As in the order.
  std::optional<KeyClaim> claim = {};          // Only in the state of a key.
  BULKHEAD_FIELDS(follows, job, retries, queue_timeout, holds, renewals, hold, cancelled_by, drawn_at, claim)
};

// Pieces may overlap or come twice.
struct LogPiece {
  unsigned attempt = 0;
  bool fallback = false;
  std::uint64_t offset = 0;
  Bytes output;
  bool is_last_for_now = false;  // The rest comes when the attempt has ended.
  BULKHEAD_FIELDS(attempt, fallback, offset, output, is_last_for_now)
};

struct HostPool {
  std::string name;
  unsigned slots = 0;
  unsigned free_slots = 0;
  unsigned jobs = 0;                // Of the cluster's.
  std::uint64_t last_taken = 0;     // The latest place in the queue from which it has taken one.
  std::optional<std::string> held;  // Why it takes no jobs.
  bool operator==(const HostPool&) const = default;
  BULKHEAD_FIELDS(name, slots, free_slots, jobs, last_taken, held)
};

struct HostReport {
  std::string name;
  std::string daemon;
  std::string user;
  std::string version;
  Duration timeout{};
  WallTime heard_at;
  std::optional<std::string> default_pool;
  std::vector<HostPool> pools;
  bool takes_any_id = false;  // A bridge of 0.2.0 can run a job only if its id is a sequence of the history.
  BULKHEAD_FIELDS(name, daemon, user, version, timeout, heard_at, default_pool, pools, takes_any_id)
};

// A host is due to be heard six times in its timeout, and counts as silent when it has missed three.
constexpr Duration renewal_period(Duration timeout) { return timeout / 6; }
constexpr bool is_silent(WallTime heard_at, Duration timeout, WallTime now) { return now - heard_at > timeout / 2; }

}  // namespace bulkhead::cluster
