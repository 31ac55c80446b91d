#pragma once

#include <memory>

#include "protocol/keeper_protocol.hpp"
#include "store/note.hpp"

namespace bulkhead::server {

struct Job;

// While anyone holds it, the keeper keeps the job's result for the next daemon.
using Receipt = std::shared_ptr<void>;

// The request behind a job. It knows what to launch, and who waits for the result.
class Sponsor {
 public:
  Sponsor() = default;
  Sponsor(const Sponsor&) = delete;
  Sponsor& operator=(const Sponsor&) = delete;
  virtual ~Sponsor() = default;

  // The job has a slot. Now or later, hand it to Engine::launch.
  virtual void launch(Job& job) = 0;

  // The job is to stop, and the keeper has no process of it. Whether the sponsor sees to its end; else it is dropped.
  virtual bool stop_unlaunched(Job& /*job*/) { return false; }

  virtual void backed_off(Job& /*job*/) {}

  // The job has its result, and needs its sponsor no longer.
  virtual void finished(Job& job, const Receipt& receipt) = 0;
};

// What a job acquires from its first start on. It is kept apart because a queue may hold very many jobs.
struct Life {
  Progress progress;
  std::optional<WallTime> started;
  std::optional<std::uint64_t> lineage;  // Of the keeper that has its process, while there is one.
  std::optional<Ending> stop;            // It has been told to stop.
  std::optional<Duration> ran;
  Usage usage;
  std::string stdout;  // Of its latest launch, if that was captured.
  std::string stderr;
  pid_t client = 0;   // Of an attached job.
  std::string token;  // Of an attached job; that of a detached one is only in the store.
  std::optional<JobResult> result;
};

struct Job : std::enable_shared_from_this<Job> {
  JobRecord record;
  Instant arrived;
  Sponsor* sponsor = nullptr;
  std::uint64_t index = 0;  // The sponsor's own number for it.
  bool refused = false;     // It could not be stored, so its caller was told that it does not exist.
  std::unique_ptr<Life> life_if_any;

  Life& life() { return *(life_if_any ? life_if_any : life_if_any = std::make_unique<Life>()); }
  [[nodiscard]] const JobResult* result() const {
    return life_if_any && life_if_any->result ? &*life_if_any->result : nullptr;
  }
  [[nodiscard]] std::optional<Usage> earlier_usage() const {
    return life_if_any && life_if_any->progress.previous ? std::optional(life_if_any->usage) : std::nullopt;
  }
  [[nodiscard]] bool is_launched() const { return life_if_any && life_if_any->lineage; }
};

using JobPtr = std::shared_ptr<Job>;

}  // namespace bulkhead::server
