#pragma once

#include "server/handlers/requester.hpp"

namespace bulkhead::server {

// Runs that pipes join. One that has a slot may be blocked on one that has none, and so waits for it like a parent.
//
// A pipe joins only its first writer and its first reader, so jobs that share one, as under xargs, pass no limit.
class Pipelines {
 public:
  struct Ends {
    Uid user = 0;
    std::vector<std::uint64_t> reads;
    std::optional<std::uint64_t> writes;
  };

  explicit Pipelines(const JobServices& services)
      : services_(services), timer_(services.loop, [this] { review_all(); }) {}

  // By the run's token.
  void join(const std::string& token, Ends ends);
  void leave(const std::string& token);

 private:
  using Pipe = std::pair<Uid, std::uint64_t>;

  struct Stage {
    Ends ends;
    std::map<std::pair<unsigned, JobId>, lifecycle::RequestId> waits =
        {};  // By its own attempt, and the job waited for.
  };

  [[nodiscard]] std::vector<std::string> neighbours_of(const std::string& token, const Ends& ends) const;
  [[nodiscard]] std::vector<std::string> pipeline_of(const std::string& token) const;
  [[nodiscard]] const lifecycle::Job* job_of(const std::string& token) const;
  void review(const std::string& token);
  void review_all();

  const JobServices& services_;
  std::map<std::string, Stage> stages_;
  std::map<Pipe, std::string> writers_;
  std::map<Pipe, std::string> readers_;
  std::set<std::string> unsettled_;  // They are queued, and have neighbours.
  event::Timer timer_;
};

}  // namespace bulkhead::server
