#pragma once

// A model of everything around the scheduler: callers, the keeper's processes and the store. It keeps its own books,
// and checks the promises against those.

#include <list>
#include <random>
#include <stdexcept>

#include "policy/scheduler.hpp"

namespace bulkhead::simulation {

struct Broken : std::logic_error {
  using std::logic_error::logic_error;
};

// What happened in a run, to show that it proved something.
struct Tally {
  unsigned succeeded = 0;
  unsigned crashes = 0;
  unsigned lent = 0;
  unsigned cycles = 0;
  unsigned retries = 0;
  unsigned fallbacks = 0;
  unsigned openings = 0;
  unsigned sheddings = 0;
};

class World {
 public:
  World(std::uint64_t seed, Tally& tally);

  // Throws Broken.
  void run(unsigned steps);

 private:
  // A client that waits: a run, a batch or a wait.
  struct Caller {
    std::optional<JobId> parent;
    std::vector<JobId> jobs;
    bool owns = true;
    std::optional<policy::BatchTerms> batch;
    std::string pool;
    policy::WaitId join = 0;
    bool waits = false;  // It has had a job to wait for.
  };

  struct Process {
    Instant started;
    Instant due;  // Its next move, if it is not waiting.
    Instant deadline = kNever;
    unsigned moves = 0;
    std::optional<Ending> verdict;
  };

  struct Job {
    JobRecord record;
    Instant arrived;
    unsigned depth = 0;
    Progress progress;
    unsigned launches = 0;
    std::optional<Process> process;
    std::optional<Ending> held;  // The keeper's result, until the daemon has dealt with it.
    std::optional<Outcome> outcome;
  };

  // world.cpp: what callers, operators and processes do.
  unsigned below(unsigned bound) { return std::uniform_int_distribution<unsigned>(0, bound - 1)(random_); }
  bool one_in(unsigned chances) { return below(chances) == 0; }
  Duration a_while() { return 100ms * below(30); }
  std::string any_pool();
  std::optional<JobId> any_job(bool detached_only);
  PoolSpec make_pool(const std::string& name);
  void reload();
  void control();
  void stall();
  void disturb();
  std::optional<JobId> submit(JobKind kind, const std::string& pool, const Caller* caller);
  Caller& connect(std::optional<JobId> parent);
  void finish_asking(const Caller& caller);
  void run_one(std::optional<JobId> parent);
  void run_batch(std::optional<JobId> parent);
  void wait_for(std::optional<JobId> parent, JobId id);
  void act(Job& job);
  void exit(Job& job, const Ending& ending);
  [[nodiscard]] Instant next_move(const Job& job) const;
  bool advance();

  // daemon.cpp: the effects, crashes and the promises.
  void settle();
  void carry_out(const policy::Start& start);
  void carry_out(const policy::Stop& stop);
  void carry_out(const policy::BackOff& back_off);
  void carry_out(const policy::Finished& finished);
  void carry_out(const policy::Release& release);
  void carry_out(const policy::AlertRaised& raised);
  void carry_out(const policy::AlertCleared& cleared);
  void carry_out(const policy::CircuitChanged& changed) { tally_.openings += changed.circuit == Circuit::open ? 1 : 0; }
  void carry_out(const policy::SheddingChanged& /*changed*/) { ++tally_.sheddings; }
  void restart();
  void restore(Job& job);
  void reconnect(Caller& caller);
  void check_pools() const;
  [[nodiscard]] bool is_waiting(JobId id) const;
  [[nodiscard]] unsigned active_in(const std::string& pool) const;
  static void expect(bool condition, std::string_view promise, JobId job = 0);

  std::mt19937_64 random_;
  Tally& tally_;
  Instant now_{1h};
  bool calm_ = false;  // Nothing is disturbed any more, so everything must finish.
  std::optional<policy::Scheduler> scheduler_;
  std::vector<PoolSpec> configured_;
  std::map<std::string, PoolSpec> known_;
  std::map<std::string, PoolControl> controls_;
  std::map<JobId, Job> jobs_;
  std::set<JobId> unfinished_;
  std::list<Caller> callers_;
  std::set<std::pair<std::string, AlertKind>> alerts_;
  Duration stalled_{};
};

}  // namespace bulkhead::simulation
