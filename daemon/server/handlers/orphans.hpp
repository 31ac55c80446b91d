#pragma once

#include "server/handlers/engine.hpp"

namespace bulkhead::server {

// Attached jobs of an earlier daemon, until their clients have reconnected and claimed them.
class Orphans : public Sponsor {
 public:
  struct Orphan {
    JobPtr job;
    Receipt receipt = {};
    bool wants_launch = false;  // It has a slot for a retry or the fallback, which only its client can describe.
  };

  explicit Orphans(Engine& engine) : engine_(engine), timer_(engine.context().loop, [this] { give_up(); }) {}

  void adopt(const JobPtr& job);
  std::optional<Orphan> claim(const std::string& token);

  void launch(Job& job) override;
  void finished(Job& job, const Receipt& receipt) override;

 private:
  void give_up();

  Engine& engine_;
  std::map<std::string, Orphan> orphans_;  // By token.
  event::Timer timer_;
};

}  // namespace bulkhead::server
