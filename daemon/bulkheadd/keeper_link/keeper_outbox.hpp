#pragma once

#include <deque>
#include <map>

#include "common/event/link.hpp"
#include "common/protocol/keeper_protocol.hpp"

namespace bulkhead::server {

// Requests on their way to the keeper.
//
// A large launch is packed on another thread. What concerns its job waits behind it, and all else passes.
class KeeperOutbox {
 public:
  explicit KeeperOutbox(event::Loop& loop) : loop_(loop) {}

  // While it is closed, requests are dropped.
  void open(event::Link& link);
  void close();

  void send(keeper::KeeperRequest request, os::SharedFds fds);
  void acknowledge(JobId id);

  // For a request that concerns no job, and so never waits.
  keeper::RequestId ask(const keeper::KeeperRequest& question);

  // Runs `task` when the kernel has all that was sent so far, or the outbox is closed.
  void after_flush(os::Task task);

  // The job of a launch that the keeper has not confirmed yet.
  [[nodiscard]] std::optional<JobId> launch_of(keeper::RequestId request) const;
  void confirm(keeper::RequestId heard);

 private:
  using Ticket = std::uint64_t;  // They rise in the order of the calls.

  struct Parcel {
    Ticket ticket = 0;
    keeper::KeeperRequest request;
    os::SharedFds fds;
  };

  struct Packed {
    std::string message;
    os::SharedFds files;
  };

  static Packed pack(keeper::Launch launch);

  void dispatch(Parcel parcel);
  void start_packing(Parcel parcel);
  void on_packed(JobId job, Ticket ticket, Packed packed);
  keeper::RequestId transmit(std::string message, os::SharedFds fds, std::optional<JobId> launched = std::nullopt);
  void send_acknowledgements();
  void after_packing(os::Task task);

  event::Loop& loop_;
  event::Link* link_ = nullptr;
  keeper::RequestId last_request_ = 0;
  std::deque<std::pair<keeper::RequestId, JobId>> unconfirmed_launches_;
  std::vector<JobId> acknowledged_;

  Ticket last_ticket_ = 0;
  std::map<Ticket, os::SharedFds> packing_;
  std::map<JobId, std::vector<Parcel>> behind_packing_;
  std::deque<std::pair<Ticket, os::Task>> after_packing_;
  std::map<Ticket, os::Task> after_flush_;
  os::Background thread_{"packer"};  // Each pool has a lane.
};

}  // namespace bulkhead::server
