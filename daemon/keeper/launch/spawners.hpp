// The spawners of all pools. A pool has as many as its starts keep busy, and none a few seconds after the last. One
// more stands by for the next pool that needs one. Nothing here waits for a spawner.
#pragma once

#include <map>

#include "keeper/launch/spawner.hpp"

namespace bulkhead::isolation {

class Spawners {
 public:
  Spawners(event::Loop& loop, Spawner::Parts parts);

  // Unless this fails, `done` is called later: soon if the plan wants an answer, and else within a few milliseconds.
  Result<> fork(const std::string& pool, const Spawner::Fork& fork);

  // How many of the pool's latest children have yet to exec.
  [[nodiscard]] std::size_t starting_in(const std::string& pool) const;

  // Completes the forks whose children exist. Call it before looking up a pid.
  void notice_children();

  // What children have reported since the last call.
  [[nodiscard]] std::vector<spawner::Report> reports() const;
  [[nodiscard]] const os::Pipe& report_pipe() const { return parts_.reports; }

  // For any child that has been reaped, and was no job's.
  void on_reaped(pid_t pid, const std::string& how_it_ended);

  // Later forks get new ones, which have the cgroups and the CPUs of that time.
  void retire();

 private:
  struct Member {
    std::unique_ptr<Spawner> spawner;
    bool is_retired = false;  // It goes when its fork is done.
  };

  Result<Spawner*> find_free(const std::string& pool);
  void tend();

  event::Loop& loop_;
  Spawner::Parts parts_;
  std::multimap<std::string, Member> by_pool_;  // The one that stands by is under the empty name.
  std::vector<Spawner*> forking_;
  event::Timer timer_;
};

}  // namespace bulkhead::isolation
