// The store, with what its own interface promises and no more.
#pragma once

#include <set>

#include "core/lifecycle/effects.hpp"
#include "oracle.hpp"
#include "timeline.hpp"

namespace bulkhead::simulation {

class Disk {
 public:
  enum class Health {
    sound,
    full,  // Only insistent writes succeed.
    broken,
  };

  struct Row {
    PendingJob job;
    std::shared_ptr<const Program> launch;
    std::set<JobId> after;
  };

  using Tell = std::function<void(lifecycle::Event)>;

  Disk(Timeline& time, Tally& tally) : time_(time), tally_(tally) {}

  // `tell` gets the answers. All that an earlier daemon had asked for and that is not on disk is lost.
  void connect(Tell tell);
  void disconnect();

  void write(lifecycle::Insert insert);
  void write(lifecycle::CommitStart commit);
  void write(lifecycle::Save save);
  void write(lifecycle::Record record);
  void read(std::vector<JobId> ids, std::vector<std::string> tokens,
            std::function<void(const lifecycle::History&)> done);

  [[nodiscard]] const std::map<JobId, Row>& pending() const { return pending_; }
  [[nodiscard]] lifecycle::Report find(JobId id) const { return finished_.contains(id) ? finished_.at(id) : nullptr; }

  Health health = Health::sound;

 private:
  struct Write {
    Task apply;
    std::function<void(bool succeeded)> done;
    bool is_insistent = false;
  };

  void enqueue(Write write);
  [[nodiscard]] bool takes(const Write& write) const;
  void retry();
  void report_health();
  void update(const PendingJob& job);

  Timeline& time_;
  Tally& tally_;
  Tell tell_;
  Wire requests_{time_};
  Wire answers_{time_};
  std::deque<Write> to_retry_;
  bool has_reported_failure_ = false;
  bool will_tend_ = false;

  std::map<JobId, Row> pending_;
  std::map<JobId, lifecycle::Report> finished_;
  std::map<std::string, JobId> tokens_;
};

}  // namespace bulkhead::simulation
