// The part of io.bulkhead that is for batches.
#pragma once

#include "common/protocol/job_request.hpp"

namespace bulkhead::api {

struct ItemResult {
  static constexpr const char* kName = "ItemResult";
  static constexpr const char* kAbout =
      "The end of one item of a batch; index counts from 0. The output is empty where the caller passed descriptors.\n"
      "bad_program: it did not start for a fault of the program's file, whatever its arguments.";

  std::uint64_t index = 0;
  JobId id = 0;
  Outcome outcome = Outcome::lost;
  int exit_code = 0;
  std::optional<std::string> reason;
  std::optional<std::string> note;
  bool bad_program = false;
  bool degraded = false;
  Bytes stdout;
  Bytes stderr;
  bool truncated = false;
  std::optional<int> signal = {};
  std::optional<WallTime> started_at = {};
  std::optional<Duration> run_seconds = {};

  BULKHEAD_FIELDS(index, id, outcome, exit_code, reason, note, bad_program, degraded, stdout, stderr, truncated, signal,
                  started_at, run_seconds)
};

struct Batch {
  static constexpr const char* kName = "Batch";
  static constexpr const char* kAbout =
      "Runs one job for each item, at most jobs at a time, and streams their results; call it with more. An item\n"
      "replaces each {}, {.}, {/}, {//} and {/.} in argv, and its number each {#}; without any, it is appended. With\n"
      "open, further items follow through Feed. The first reply gives the window: how many may be without a result,\n"
      "and jobs: how many the pool lets run. fail_fast cancels the rest when one does not succeed.\n"
      "{%} is the item's slot, from 1 to jobs, which slot tells along with attach. replace stands in for {}. With\n"
      "max_args above 1, NULs part an item into several arguments; with 0 it is left out. An item that would be code\n"
      "in the script of sh -c, python3 -c or the like is not_started, unless quote is set.\n"
      "With attach, output goes to descriptors from Feed or Attach, and the message may carry the working folder.\n"
      "With a deadline it is admitted or refused whole, and fails at that time with TimedOut, or with Expired if no\n"
      "item had started. held says, for people, why no item starts, and called_off why the rest are cancelled.\n"
      "With call, each item is the input of a call to the pool's workers, and there is no argv.";

  struct In : JobRequest {
    static constexpr bool kTakesFds = true;
    std::vector<Bytes> items;
    std::optional<unsigned> jobs;
    bool open = false;
    bool fail_fast = false;
    bool attach = false;
    std::optional<Duration> deadline;
    bool call = false;
    std::optional<std::string> replace;
    std::optional<unsigned> max_args;
    std::optional<bool> quote;
    BULKHEAD_JOB_REQUEST_FIELDS(items, jobs, open, fail_fast, attach, deadline, call, replace, max_args, quote)
  };

  struct Out {
    std::optional<JobId> batch;
    std::optional<unsigned> window;
    std::optional<unsigned> jobs;
    std::optional<ItemResult> result;
    std::optional<std::uint64_t> attach;  // The index of an item that is about to start.
    bool spool = false;
    std::optional<std::string> held;
    std::optional<unsigned> slot;
    std::optional<std::string> called_off;
    BULKHEAD_FIELDS(batch, window, jobs, result, attach, spool, held, slot, called_off)
  };
};

struct Feed {
  static constexpr const char* kName = "Feed";
  static constexpr const char* kAbout =
      "Adds items to the open batch with this token; last ends its input. The items are numbered on from the last\n"
      "ones, or from first. The message may carry a stdout and a stderr for each.\n"
      "When an item is sent again, slot is the one that it was told, and so keeps.\n"
      "Sent oneway, this and the next two methods are served even while a call on the same connection is unanswered.";

  struct In {
    static constexpr bool kTakesFds = true;
    std::string token;
    std::vector<Bytes> items;
    std::optional<std::uint64_t> first;
    bool last = false;
    std::optional<WallTime> first_sent_at;  // The items were sent before, and may have run.
    std::optional<unsigned> slot;           // Of the first item.
    BULKHEAD_FIELDS(token, items, first, last, first_sent_at, slot)
  };

  using Out = Nothing;
};

}  // namespace bulkhead::api
