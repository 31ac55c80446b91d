#pragma once

#include "bulkheadd/workers/worker_roster.hpp"

namespace bulkhead::server {

// Plans the replacement of one pool's workers: of all in a deploy, and of each before it reaches `max_calls`.
//
// A worker serves until its successor is ready, unless the pool's memory cannot hold both. A deploy begins with one
// worker, and goes on with a quarter of them at a time. If the new ones cannot start, it is tried again until they can.
class WorkerSuccession {
 public:
  using Done = std::function<void(const Result<>&)>;
  using Entry = WorkerRoster::Entry;

  WorkerSuccession(WorkerRoster& roster, KeeperLink& keeper) : roster_(roster), keeper_(keeper) {}

  // All present workers are outdated from now on.
  void begin_deploy();

  // Tells when no outdated worker takes calls any more, or why a new one could not start. A deploy that began before
  // `since` is not waited for.
  void await_deploy(Instant since, Done done);

  // Starts the successors that are due.
  void advance();

  // Returns whether the worker has just become due for a successor.
  bool note_call(Entry& entry);
  void note_ready(const Entry& entry);
  void note_gone(const Entry& entry);
  void note_failed_start();

  // Whether a successor has died only because there was no room beside the old worker, which will then go first.
  bool excuses(const Entry& entry, const Ending& ending, const Usage& usage);

  // Workers that must start although they have no predecessor any more.
  [[nodiscard]] unsigned owed() const { return owed_; }
  [[nodiscard]] bool is_deploying() const { return is_deploying_; }

 private:
  std::vector<Entry*> find_due();
  void measure_room();
  [[nodiscard]] unsigned room_in(const Sample& sample) const;
  void replace_due(unsigned room);
  void check_progress();
  void conclude(Result<> outcome);

  WorkerRoster& roster_;
  KeeperLink& keeper_;
  Lifetime lifetime_;
  unsigned owed_ = 0;
  bool is_measuring_ = false;
  bool is_cramped_ = false;  // The kernel has shown that there is no room, whatever the figures say.
  bool has_failed_ = false;

  // Of the latest deploy.
  Instant began_;
  bool is_deploying_ = false;
  bool is_proven_ = true;  // A new worker has become ready.
  std::optional<Result<>> outcome_ = Result<>();
  std::vector<Done> waiters_;
};

}  // namespace bulkhead::server
