#pragma once

#include "core/lifecycle/outcomes.hpp"

namespace bulkhead::lifecycle {

// What a request can do about jobs that exist: watch them, signal them, cancel them, and go away.
class Callers {
 public:
  Callers(Core& core, RequestTable& requests, Outcomes& outcomes)
      : core_(core), requests_(requests), outcomes_(outcomes) {}

  void on(const Open& event) { requests_.open(event); }
  void on(const Nest& event);
  void on(const Watch& event);
  void on(const Seal& event);
  void on(const Signal& event);
  void on(const GiveUp& event);
  void on(const Close& event);
  void on(const Delivered& event);
  void on(const Cancel& event);
  void on(const CallOff& event);
  void on(const SetPriority& event);
  void on(const ReportTokens& event);
  void on(const Synced& event);

 private:
  [[nodiscard]] bool stays_cancelled(const Job& job) const;

  Core& core_;
  RequestTable& requests_;
  Outcomes& outcomes_;
};

}  // namespace bulkhead::lifecycle
