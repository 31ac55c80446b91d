#pragma once

#include "core/lifecycle/core.hpp"

namespace bulkhead::lifecycle {

// One caller's business with some jobs. Its `id` is a RequestId.
struct Request : policy::Wait {
  std::optional<Refusal> refusal;
  std::optional<Ending> called_off;
  std::vector<JobId> cancels;
  Uid user = 0;
  std::set<JobId> delivering;
  unsigned untold = 0;  // Jobs that it watches, and that have finished but are not final.
  bool fails_fast = false;
  bool is_suspended = false;
  bool is_free = false;  // The scheduler has released it.
  bool is_released = false;
  bool is_closed = false;
};

inline Request& from(policy::Wait& wait) { return static_cast<Request&>(wait); }

inline Refusal widen(const policy::Refusal& refusal) {
  return std::visit([](const auto& reason) { return Refusal(reason); }, refusal);
}

// The one owner of requests. Each gets exactly one LastReply, unless it is closed before.
class RequestTable {
 public:
  explicit RequestTable(Core& core) : core_(core) {}

  void open(const Open& event);
  void close(Request& request);

  // Nothing for one that is closed.
  [[nodiscard]] Request* find(RequestId id);

  // As `find`, for one that still takes jobs.
  [[nodiscard]] Request* find_unsealed(RequestId id);

  void seal(Request& request) { core_.scheduler.waits().seal(request); }
  void call_off(Request& request, const Ending& ending);
  void give_up(Request& request);
  void refuse(Request& request, Refusal refusal);

  void set_free(Request& request);
  void release_if_due(Request& request);

  [[nodiscard]] std::size_t size() const { return requests_.size(); }

 private:
  Core& core_;
  std::unordered_map<RequestId, Request> requests_;
};

}  // namespace bulkhead::lifecycle
