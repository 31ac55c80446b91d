// What the files in golden/ hold. No field has its default, so one that is not stored, or not loaded, shows.
#pragma once

#include "bulkheadd/store/store.hpp"

namespace bulkhead::store::samples {

// golden/first: as the first release wrote them.

inline JobRecord record() {
  return {
      .id = 41,
      .kind = JobKind::submit,
      .logged = true,
      .user = 1000,
      .pool = "main",
      .command = "make all",
      .user_name = "alice",
      .links = Links{.batch = 39, .parent = 38, .key = "nightly"},
      .terms =
          Terms{
              .timeout = 5s, .queue_timeout = 6s, .priority = -7, .retries = 8, .after = {9, 10}, .replayable = false},
      .submitted = WallTime(11s)};
}

inline Ending ending() { return {.outcome = Outcome::timed_out, .status = 124, .signal = 15, .reason = "too slow"}; }
inline Usage usage() { return {.cpu = 12s, .peak_memory = 13, .output_bytes = 15, .output_dropped = 14}; }

inline Progress progress() {
  return {.attempts = 2, .root = true, .in_fallback = true, .previous = ending(), .waited = 16s};
}

inline PendingJob pending() {
  return {.record = record(),
          .progress = progress(),
          .started = WallTime(17s),
          .lineage = UINT64_MAX,
          .boot = 18,
          .arrived = Instant(19s)};
}

inline Note note() { return {.record = record(), .progress = progress(), .started = WallTime(20s), .token = "1000/t"}; }

inline FinishedJob finished() {
  return {.record = record(),
          .result = {.ending = ending(),
                     .fallback = Ending{.outcome = Outcome::failed, .status = 3},
                     .attempts = 4,
                     .started = WallTime(21s),
                     .finished = WallTime(22s),
                     .waited = 23s,
                     .ran = 24s,
                     .usage = usage()}};
}

inline Program launch() {
  return {.argv = {"make", "\xff"},
          .context = {.identity = {1000, 100, {4, 27}},
                      .cwd = "/src",
                      .env = {"A=1", "B=2"},
                      .umask = 077,
                      .nice = 5,
                      .limits = {{25, UINT64_MAX}},
                      .ignored_signals = 26},
          .output_file = "out"};
}

inline AlertSpan alert() { return {AlertKind::pressure, "main", WallTime(27s), WallTime(28s)}; }

inline std::vector<AlertSpan> alerts() {
  std::vector<AlertSpan> all;
  for (const AlertKind kind : {AlertKind::starvation, AlertKind::contention, AlertKind::pressure, AlertKind::saturation,
                               AlertKind::circuit_open, AlertKind::isolation, AlertKind::worker, AlertKind::store}) {
    all.push_back({kind, "main", WallTime(29s)});
  }
  return all;
}

inline std::vector<SavedPool> pools() {
  const PoolSpec spec{.name = "main",
                      .limits = {CpuSet({1, 3}), true, 30, 31, 32, 33, 34},
                      .concurrency = 35,
                      .queue = 36,
                      .timeout = 37s,
                      .queue_timeout = 38s,
                      .kill_grace = 39s,
                      .alert_after = 40s,
                      .allow = AllowList{{41}, {42}},
                      .tier = Tier::sheddable,
                      .breaker = BreakerSpec{43, 44, 45s, 46s, 47},
                      .fallback = FallbackSpec{{"echo"},
                                               {Outcome::succeeded, Outcome::failed, Outcome::timed_out,
                                                Outcome::out_of_memory, Outcome::cancelled, Outcome::not_started,
                                                Outcome::expired, Outcome::skipped, Outcome::lost, Outcome::rejected},
                                               48,
                                               49s},
                      .worker = WorkerSpec{{"cat"}, {50, 51, {52}}, "bob", "/home/bob", 53, 54s, 55}};
  return {{spec, {PoolState::paused, 56, 57}}};
}

// golden/whole: with the fields that have been added since.

inline void add_later_fields(JobRecord& job) { job.links.edit().fingerprint = 58; }
inline void add_later_fields(std::vector<SavedPool>& saved) { saved.front().spec.linger = 59s; }

inline Usage whole_usage() {
  Usage whole = usage();
  whole.earlier_logs = {1, 2};
  whole.leftovers = Leftovers{60, "sleep"};
  whole.output_failure = "the disk is full";
  return whole;
}

inline void add_later_fields(PendingJob& job) {
  add_later_fields(job.record);
  job.usage = whole_usage();
  job.stop = Ending{.outcome = Outcome::cancelled, .status = 143, .reason = "cancelled by root"};
}

inline void add_later_fields(Note& job) {
  add_later_fields(job.record);
  job.client = 61;
  job.usage = whole_usage();
}

inline void add_later_fields(FinishedJob& job) {
  add_later_fields(job.record);
  job.result.ending.bad_program = true;
  job.result.usage = whole_usage();
}

inline void add_later_fields(Program& job) {
  job.context.deference = {3, 62, 63};
  job.input = std::string("a\0b", 3);
}

inline void add_later_fields(AlertSpan& /*alert*/) {}
inline void add_later_fields(std::vector<AlertSpan>& /*alerts*/) {}

}  // namespace bulkhead::store::samples
