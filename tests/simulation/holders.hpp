// Threads that hold leases, as a library has them do it, and the handlers that serve them.
#pragma once

#include "daemon.hpp"

namespace bulkhead::simulation {

class Holders {
 public:
  // The last reply to a parent says that it has its slot back, but a crash may lose that reply.
  using GoOn = std::function<void(bool has_slot)>;

  struct Request {
    JobRecord record;
    std::optional<JobId> parent = {};
    GoOn go_on = {};
  };

  // A holder may want a further lease while it has this one.
  using WantMore = std::function<std::optional<JobRecord>(WorkId holder)>;

  Holders(Timeline& time, Oracle& oracle, Tally& tally, WantMore want_more)
      : time_(time), oracle_(oracle), tally_(tally), want_more_(std::move(want_more)) {}

  void start(Request request);
  void on_reply(const lifecycle::ForRequest& reply);

  // A daemon has come, or with none has died.
  void set_daemon(Daemon* daemon);

  void kill_one();
  void kill_all();
  void kill_those_of(JobId parent);
  [[nodiscard]] bool empty() const { return holders_.empty(); }

 private:
  struct Holder : Request {
    lifecycle::RequestId request = 0;  // Of its connection, if it has one.
    std::optional<JobId> lease = {};
    unsigned slots = 0;
    bool has_released = false;
    Instant last_reply = {};
  };

  void later(WorkId work, Duration delay, std::function<void(Holder&)> act);
  void connect(Holder& holder);
  void work_with(Holder& holder);
  void release(Holder& holder);
  void end(WorkId work, bool parent_has_slot);
  void kill(WorkId work);

  Timeline& time_;
  Oracle& oracle_;
  Tally& tally_;
  WantMore want_more_;
  Daemon* daemon_ = nullptr;
  std::map<WorkId, Holder> holders_;
  lifecycle::RequestId last_request_ = lifecycle::RequestId{1} << 32U;  // Above those of other clients.
};

}  // namespace bulkhead::simulation
