// The interface io.bulkhead. Its introspection text is made from these definitions.
#pragma once

#include <tuple>

#include "common/protocol/batch_api.hpp"

namespace bulkhead::api {

struct OneJob {
  JobId id = 0;
  BULKHEAD_FIELDS(id)
};

struct OnePool {
  std::string pool;
  BULKHEAD_FIELDS(pool)
};

struct JobReply {
  Job job;
  BULKHEAD_FIELDS(job)
};

struct JobsReply {
  std::vector<Job> jobs;
  BULKHEAD_FIELDS(jobs)
};

struct PoolReply {
  Pool pool;
  BULKHEAD_FIELDS(pool)
};

struct Run {
  static constexpr const char* kName = "Run";
  static constexpr const char* kAbout =
      "Runs a job as the caller and replies when it has ended. Hanging up cancels it. Without cwd and env it gets /\n"
      "and a minimal environment. Up to 4 MiB of stdout and of stderr are captured, unless the message carries\n"
      "descriptors: stdin, stdout, stderr and, optionally, the working folder.\n"
      "A request that is sent again with the same token does not run twice. Set token_is_new the first time, and\n"
      "first_sent_at after that. attach: the caller will answer replies that have attach set by calling Attach.\n"
      "deadline covers queueing, running and retries, from when the request was first sent.\n"
      "slots, memory in bytes, and use are its claim: it starts when all of that is free.\n"
      "in_place, jobserver, and namespaces unless they are the keeper's, offer to fork the job: see "
      "docs/architecture.md.";

  struct In : JobRequest {
    static constexpr bool kTakesFds = true;
    Bytes stdin;
    bool attach = false;
    std::optional<Duration> deadline;
    bool in_place = false;
    std::optional<std::string> namespaces;
    bool jobserver = false;
    BULKHEAD_JOB_REQUEST_FIELDS(stdin, attach, deadline, in_place, namespaces, jobserver)
  };

  struct Out {
    std::optional<Job> job;
    Bytes stdout;
    Bytes stderr;
    bool truncated = false;
    bool attach = false;
    bool spool = false;  // Another attempt may follow this one.
    bool in_place = false;
    std::optional<TokenOrder> jobserver;
    BULKHEAD_FIELDS(job, stdout, stderr, truncated, attach, spool, in_place, jobserver)
  };
};

// The jobs that a detached one comes after.
struct Prerequisites {
  std::vector<JobId> after;
  std::vector<JobId> after_any;
  std::vector<JobId> after_failure;
};

struct Submit {
  static constexpr const char* kName = "Submit";
  static constexpr const char* kAbout =
      "Stores a detached job, and replies when it is on disk. If the caller has an unfinished job with this key, that\n"
      "is returned instead, unless its pool or after differs, which is an error. It starts when all jobs in after "
      "have\n"
      "succeeded, all in after_any have ended, and all in after_failure have ended without success. It reads stdin,\n"
      "up to 4 MiB. Its output goes to Logs, or to the file output, which append keeps. warnings are for people.";

  struct In : JobRequest, Prerequisites {
    std::optional<std::string> key;
    Bytes output;
    bool append = false;
    Bytes stdin;
    std::optional<std::string> watchdog;
    BULKHEAD_JOB_REQUEST_FIELDS(key, after, after_any, after_failure, output, append, stdin, watchdog)
  };

  struct Out {
    JobId id = 0;
    std::vector<std::string> warnings;
    BULKHEAD_FIELDS(id, warnings)
  };
};

struct Rerun {
  static constexpr const char* kName = "Rerun";
  static constexpr const char* kAbout =
      "Submits a finished detached job of the caller's again, with its command, folder, pool, key and options. The\n"
      "rest is as for Submit, and comes from this request. A job that had input needs new_stdin, and then reads "
      "stdin.\n"
      "Unless force is set, the job's conditions must hold for the latest run of each job that it came after, and so\n"
      "must the conditions of each that has to succeed. It comes after the runs that are unfinished.\n"
      "together has the first runs of the jobs that are rerun with it. Conditions on those are left to the caller's\n"
      "after lists. A dry_run submits nothing. Its reply has the job's first run as id, and in its after lists the\n"
      "jobs of together that must come first. If the job could not be rerun, id is 0 and warnings has the cause.";

  struct In : JobRequest, Prerequisites {
    JobId id = 0;
    bool force = false;
    bool dry_run = false;
    std::vector<JobId> together = {};
    bool new_stdin = false;
    Bytes stdin = {};
    BULKHEAD_FIELDS(id, env, empty_env, umask, ignored_signals, token, token_is_new, first_sent_at, after, after_any,
                    after_failure, force, dry_run, together, new_stdin, stdin)
  };

  struct Out : Submit::Out, Prerequisites {
    BULKHEAD_FIELDS(id, warnings, after, after_any, after_failure)
  };
};

struct Attach {
  static constexpr const char* kName = "Attach";
  static constexpr const char* kAbout =
      "Passes the descriptors for the next attempt: as for Run, or a stdout and a stderr for the item index of a "
      "batch.\n"
      "Without any, the attempt is called off and the job ends as its last one did.";

  struct In {
    static constexpr bool kTakesFds = true;
    std::string token;
    std::optional<std::uint64_t> index;
    BULKHEAD_FIELDS(token, index)
  };

  using Out = Nothing;
};

struct Signal {
  static constexpr const char* kName = "Signal";
  static constexpr const char* kAbout =
      "Sends a signal to the job of the Run with this token, or to those of a Batch. SIGHUP, SIGINT, SIGQUIT and\n"
      "SIGTERM cancel a job that has not started, and the whole of a batch.";

  struct In {
    std::string token;
    int signal = 0;
    BULKHEAD_FIELDS(token, signal)
  };

  using Out = Nothing;
};

struct Join {
  static constexpr const char* kName = "Join";
  static constexpr const char* kAbout =
      "Adds pipes, by their inodes, that the jobs of the Run or Batch with this token read and write. With an empty "
      "token\n"
      "the caller itself holds them, for the requests on this connection. A job that runs lends its slot to a side of "
      "a\n"
      "pipe whose jobs are all queued. Send it oneway.";

  struct In {
    std::string token;
    std::vector<std::uint64_t> reads;
    std::optional<std::uint64_t> writes;
    BULKHEAD_FIELDS(token, reads, writes)
  };

  using Out = Nothing;
};

struct Tokens {
  static constexpr const char* kName = "Tokens";
  static constexpr const char* kAbout =
      "From the jobserver of the Run with this token, which holds further slots for its job. It has returned some, or\n"
      "asks for one more. Replies to the Run tell it to offer one to the build, to recall that if it lies unused, or\n"
      "after a restart to count how many are held. Send it oneway.";

  struct In : TokenReport {
    std::string token;
    BULKHEAD_FIELDS(token, held, returned, asks)
  };

  using Out = Nothing;
};

// What Call and CallMany have in common.
struct CallRequest {
  std::optional<std::string> pool;
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  std::optional<int> priority;
  std::optional<Duration> deadline;
  std::optional<JobId> parent;
};

#define BULKHEAD_CALL_REQUEST_FIELDS(...) \
  BULKHEAD_FIELDS(pool, __VA_ARGS__, timeout, queue_timeout, priority, deadline, parent)

struct CallResult {
  static constexpr const char* kName = "CallResult";
  static constexpr const char* kAbout =
      "The end of one call. If no worker answered, outcome and reason say why. The worker and the log show its id,\n"
      "which is null if it never came to be queued. With output_size, the output is the payload that came for it.";

  Bytes output;
  int exit_code = 0;
  Outcome outcome = Outcome::succeeded;
  std::optional<std::string> reason;
  bool degraded = false;
  std::optional<JobId> id;
  std::optional<std::uint64_t> output_size;
  BULKHEAD_FIELDS(output, exit_code, outcome, reason, degraded, id, output_size)
};

struct Call {
  static constexpr const char* kName = "Call";
  static constexpr const char* kAbout =
      "Hands input, up to 4 MiB, to one of the pool's warm workers. If none answered, outcome and reason say why.\n"
      "deadline covers queueing and running. parent is a lease whose holder waits for the call.";

  struct In : CallRequest {
    Bytes input;
    BULKHEAD_CALL_REQUEST_FIELDS(input)
  };

  using Out = CallResult;
};

struct CallMany {
  static constexpr const char* kName = "CallMany";
  static constexpr const char* kAbout =
      "A Call for each of up to 10,000 inputs, spread over the workers. It is admitted or refused whole, and takes "
      "one\n"
      "place in the queue. The results are in the order of the inputs.\n"
      "With payloads, which needs more, inputs and outputs of up to 1 GiB cross the connection as raw bytes. Such an\n"
      "input is empty in inputs, and has its length in sizes. A reply with send asks for the input with that index:\n"
      "write its bytes, and nothing else. After a reply with receive, size bytes of that call's output follow.";

  struct In : CallRequest {
    std::vector<Bytes> inputs;
    bool payloads = false;
    std::vector<std::uint64_t> sizes;
    BULKHEAD_CALL_REQUEST_FIELDS(inputs, payloads, sizes)
  };

  struct Out {
    std::vector<CallResult> results;
    std::optional<std::uint64_t> send;
    std::optional<std::uint64_t> receive;
    std::optional<std::uint64_t> size;
    BULKHEAD_FIELDS(results, send, receive, size)
  };
};

struct Acquire {
  static constexpr const char* kName = "Acquire";
  static constexpr const char* kAbout =
      "Takes slots for the caller's own work, until Release or until this connection closes. parent is a lease whose\n"
      "holder waits for this one, and lends its slot meanwhile. After a restart of the daemon, claim each lease again\n"
      "with resume within 10 seconds.";

  struct In {
    std::optional<std::string> pool;
    std::optional<Duration> queue_timeout;
    std::optional<int> priority;
    std::optional<JobId> parent;
    std::optional<JobId> resume;
    std::optional<unsigned> slots;
    BULKHEAD_FIELDS(pool, queue_timeout, priority, slots, parent, resume)
  };

  struct Out {
    JobId lease = 0;
    BULKHEAD_FIELDS(lease)
  };
};

struct Release {
  static constexpr const char* kName = "Release";
  static constexpr const char* kAbout =
      "Ends a lease; failed counts against the breaker. It may be oneway, and is served while an Acquire on the same\n"
      "connection waits. The reply comes when the lease's parent has its slot back.";

  struct In {
    JobId lease = 0;
    bool failed = false;
    BULKHEAD_FIELDS(lease, failed)
  };

  using Out = Nothing;
};

struct Wait {
  static constexpr const char* kName = "Wait";
  static constexpr const char* kAbout = "Replies when the job has finished. After timeout it fails; the job goes on.";

  struct In {
    JobId id = 0;
    std::optional<Duration> timeout;
    BULKHEAD_FIELDS(id, timeout)
  };

  using Out = JobReply;
};

struct WaitAll {
  static constexpr const char* kName = "WaitAll";
  static constexpr const char* kAbout = "As Wait, for up to 10,000 jobs.";

  struct In {
    std::vector<JobId> ids;
    std::optional<Duration> timeout;
    BULKHEAD_FIELDS(ids, timeout)
  };

  using Out = JobsReply;
};

struct Logs {
  static constexpr const char* kName = "Logs";
  static constexpr const char* kAbout =
      "The output of a detached job, attempt after attempt, from attempt and offset on. A fallback counts as the last\n"
      "attempt. dropped bytes are missing before output. Ask again with the reply's attempt, offset and until, or "
      "call\n"
      "it with more, until end is set. follow waits for the job; otherwise a running attempt's log ends at until, "
      "which\n"
      "is where it ended at first.\n"
      "With payloads and more, a reply may have size in place of output. That many raw bytes then follow its NUL.";

  struct In {
    JobId id = 0;
    bool follow = false;
    std::optional<unsigned> attempt;
    std::optional<std::uint64_t> offset;
    std::optional<std::uint64_t> until;
    bool payloads = false;
    BULKHEAD_FIELDS(id, follow, attempt, offset, until, payloads)
  };

  struct Out {
    Bytes output;
    std::uint64_t dropped = 0;
    unsigned attempt = 0;
    bool fallback = false;
    std::uint64_t offset = 0;
    std::optional<std::uint64_t> until;
    bool end = false;
    std::optional<std::uint64_t> size;
    BULKHEAD_FIELDS(output, dropped, attempt, fallback, offset, until, end, size)
  };
};

struct Cancel {
  static constexpr const char* kName = "Cancel";
  static constexpr const char* kAbout =
      "Cancels a job, or a batch. One that runs gets SIGTERM now and SIGKILL after the pool's kill_grace.";
  using In = OneJob;
  using Out = JobReply;
};

struct CancelMany {
  static constexpr const char* kName = "CancelMany";
  static constexpr const char* kAbout =
      "As Cancel, for the first 128 ids in one commit. It stops before an id that is not an unfinished job of the\n"
      "caller's, of which Cancel says why. jobs has those that it took.";
  static constexpr std::size_t kMost = 128;

  struct In {
    std::vector<JobId> ids;
    BULKHEAD_FIELDS(ids)
  };

  using Out = JobsReply;
};

struct CancelAll {
  static constexpr const char* kName = "CancelAll";
  static constexpr const char* kAbout =
      "Cancels the caller's jobs and batches in a pool, or for root and the daemon's owner everybody's. Leases that "
      "are\n"
      "held stay. jobs says how many there were.";

  using In = OnePool;

  struct Out {
    std::uint64_t jobs = 0;
    BULKHEAD_FIELDS(jobs)
  };
};

struct SetPriority {
  static constexpr const char* kName = "SetPriority";
  static constexpr const char* kAbout = "Gives a job that is queued another priority.";

  struct In {
    JobId id = 0;
    int priority = 0;
    BULKHEAD_FIELDS(id, priority)
  };

  using Out = JobReply;
};

struct SetWatchdog {
  static constexpr const char* kName = "SetWatchdog";
  static constexpr const char* kAbout =
      "Sets or moves a deadline of the caller's, in seconds of CLOCK_MONOTONIC. When it passes, the jobs that were\n"
      "submitted with this name as their watchdog are killed and lost, even while no daemon runs. None starts after "
      "it.";

  struct In {
    std::string name;
    Duration until{};
    BULKHEAD_FIELDS(name, until)
  };

  using Out = Nothing;
};

struct Latest {
  static constexpr const char* kName = "Latest";
  static constexpr const char* kAbout = "The id of the detached job that the caller has submitted last.";
  using In = Nothing;
  using Out = OneJob;
};

struct Show {
  static constexpr const char* kName = "Show";
  static constexpr const char* kAbout = "One job.";
  using In = OneJob;
  using Out = JobReply;
};

struct List {
  static constexpr const char* kName = "List";
  static constexpr const char* kAbout =
      "Unfinished jobs by id, or with all also those that finished (since that time). A reply holds up to 500; if it\n"
      "has next, ask again with that as from.\n"
      "The other parameters filter; user is a name or a uid, and outcome implies all.";

  struct In {
    std::optional<std::string> pool;
    bool all = false;
    std::optional<WallTime> since;
    std::optional<JobId> from;
    std::optional<JobState> state;
    bool stopped = false;
    std::optional<Outcome> outcome;
    std::optional<std::string> user;
    std::optional<std::string> key;
    std::optional<JobId> batch;
    BULKHEAD_FIELDS(pool, all, since, from, state, stopped, outcome, user, key, batch)
  };

  struct Out {
    std::vector<Job> jobs;
    std::optional<JobId> next;
    BULKHEAD_FIELDS(jobs, next)
  };
};

// By the view, so that no filter tells what the reader may not see.
inline bool passes_filters(const Job& job, const List::In& request) {
  const auto fits = [](const auto& filter, const auto& value) { return !filter || filter == value; };
  const bool is_the_users = fits(request.user, job.user) || request.user == std::to_string(job.uid);
  return fits(request.state, job.state) && fits(request.outcome, job.outcome) && is_the_users &&
         (job.stopped || !request.stopped) && fits(request.key, job.key) && fits(request.batch, job.batch);
}

struct Why {
  static constexpr const char* kName = "Why";
  static constexpr const char* kAbout =
      "Why a job is not running, or why it ended as it did. position counts from 1 in its user's queue.";

  using In = OneJob;

  struct Out {
    Job job;
    std::string explanation;
    std::optional<std::uint64_t> position;
    std::vector<Holder> holders;
    BULKHEAD_FIELDS(job, explanation, position, holders)
  };
};

struct Status {
  static constexpr const char* kName = "Status";
  static constexpr const char* kAbout =
      "isolation is cgroup-v2, hybrid or process-group. store_error says why detached jobs are refused.\n"
      "keeper_is_silent: it runs, but does not answer. ends_at_logout: it stops with its user's last login.";

  using In = Nothing;

  struct Out {
    std::string version;
    int daemon_pid = 0;
    std::optional<int> keeper_pid;
    bool keeper_is_silent = false;
    std::string isolation;
    bool isolation_required = true;
    bool reserve_cpus = false;
    std::optional<std::string> default_pool;
    std::optional<std::string> metrics;
    std::optional<std::string> store_error;
    bool ends_at_logout = false;
    unsigned alerts = 0;
    std::vector<Pool> pools;
    BULKHEAD_FIELDS(version, daemon_pid, keeper_pid, keeper_is_silent, isolation, isolation_required, reserve_cpus,
                    default_pool, metrics, store_error, ends_at_logout, alerts, pools)
  };
};

struct Holders {
  static constexpr const char* kName = "Holders";
  static constexpr const char* kAbout = "The 16 jobs of each pool that started longest ago, and what they are doing.";
  using In = Nothing;
  struct Out {
    std::vector<Holder> jobs;
    BULKHEAD_FIELDS(jobs)
  };
};

struct Alerts {
  static constexpr const char* kName = "Alerts";
  static constexpr const char* kAbout = "The alerts that are active.";

  using In = Nothing;

  struct Out {
    std::vector<Alert> alerts;
    BULKHEAD_FIELDS(alerts)
  };
};

struct AlertHistory {
  static constexpr const char* kName = "AlertHistory";
  static constexpr const char* kAbout = "The latest 10,000 alerts that were active since that time.";

  struct In {
    std::optional<WallTime> since;
    BULKHEAD_FIELDS(since)
  };

  struct Out {
    std::vector<PastAlert> alerts;
    BULKHEAD_FIELDS(alerts)
  };
};

struct Events {
  static constexpr const char* kName = "Events";
  static constexpr const char* kAbout =
      "What happens, as it happens; call it with more. A reader that falls 4 MiB behind gets LimitExceeded.";

  using In = Nothing;

  struct Out {
    WallTime time;
    EventKind event = EventKind::subscribed;
    std::optional<std::string> pool;
    std::string message;
    std::optional<Job> job;
    std::optional<Alert> alert;
    BULKHEAD_FIELDS(time, event, pool, message, job, alert)
  };
};

struct PoolOrder {
  using In = OnePool;
  using Out = PoolReply;
};

struct Pause : PoolOrder {
  static constexpr const char* kName = "Pause";
  static constexpr const char* kAbout =
      "Queues new work and starts nothing. This and the methods below are for root and the daemon's owner.";
};

struct Drain : PoolOrder {
  static constexpr const char* kName = "Drain";
  static constexpr const char* kAbout = "Rejects new work, and replies when the pool is empty.";
};

struct Degrade : PoolOrder {
  static constexpr const char* kName = "Degrade";
  static constexpr const char* kAbout = "Sends all new work to the fallback.";
};

struct Resume : PoolOrder {
  static constexpr const char* kName = "Resume";
  static constexpr const char* kAbout = "Ends a pause, a drain or a degradation.";
};

struct Restart : PoolOrder {
  static constexpr const char* kName = "Restart";
  static constexpr const char* kAbout =
      "Replaces the pool's workers without failing a call, and replies when the new ones have taken over. If they\n"
      "cannot start, it fails with the reason, and the old ones stay.";
};

struct Resize {
  static constexpr const char* kName = "Resize";
  static constexpr const char* kAbout =
      "Overrides the configuration file, or with reset returns to it. It kills nothing.";

  struct In {
    std::string pool;
    std::optional<unsigned> concurrency;
    std::optional<unsigned> queue;
    bool reset = false;
    BULKHEAD_FIELDS(pool, concurrency, queue, reset)
  };

  using Out = PoolReply;
};

struct Reload {
  static constexpr const char* kName = "Reload";
  static constexpr const char* kAbout =
      "Applies the configuration file whole, or fails with Invalid and changes nothing. If it replaces workers, it "
      "then\n"
      "replies as Restart does.";

  using In = Nothing;

  struct Out {
    std::vector<std::string> changes;
    BULKHEAD_FIELDS(changes)
  };
};

using Types = std::tuple<Job, Use, Resource, ItemResult, CallResult, Shortfall, Worker, Pool, Holder, Alert, PastAlert>;
using Methods =
    std::tuple<Run, Submit, Rerun, Batch, Feed, Attach, Signal, Join, Tokens, Call, CallMany, Acquire, Release, Wait,
               WaitAll, Logs, Cancel, CancelAll, SetPriority, Show, Latest, List, Why, Status, Holders, Alerts,
               AlertHistory, Events, Pause, Drain, Degrade, Resume, Restart, Resize, Reload, SetWatchdog>;

// The text that org.varlink.service.GetInterfaceDescription returns for `interface`.
std::optional<std::string> describe_interface(std::string_view interface);

}  // namespace bulkhead::api
