#pragma once

#include "cluster/bridge/host.hpp"
#include "cluster/bridge/log_sender.hpp"

namespace bulkhead::bridge {

// A job that this host holds, from its submission to the daemon until the cluster has its outcome or it is another's.
//
// Each step can be taken again, by this bridge or the next, since the daemon knows a submission by its token.
class HeldJob {
 public:
  // What is known of a job that this very thread has taken.
  struct Fresh {
    cluster::Order order;
    Instant taken;  // Before the hold was written.
    Host::Count reservation;
  };

  HeldJob(Host& host, cluster::Version version, std::optional<Fresh> fresh);

  // Returns the state in which the hold has ended.
  Result<cluster::State> see_through();

 private:
  [[nodiscard]] bool is_ours(const cluster::State& state) const { return host_.holds(state) && state.holds == number_; }
  [[nodiscard]] Instant renewal_due() const { return renewed_ + cluster::renewal_period(hold_.timeout); }

  Result<> submit();
  Result<> do_without_order();
  Result<> refused(const protocol::Fault& fault, bool was_sent_before);
  Result<> hand_back(const std::string& cause);
  Result<> follow();
  Result<std::optional<api::Job>> look();
  Result<> renew(const std::optional<api::Job>& local);
  Result<> set_watchdog(Instant until);
  Result<> change(const std::function<void(cluster::State&)>& how);

  Host& host_;
  cluster::Version version_;
  const JobId id_;
  const unsigned number_;
  const cluster::Hold hold_;
  const std::string key_;
  LocalDaemon daemon_;
  LogSender log_;
  std::optional<cluster::Order> order_;
  Host::Count reservation_;
  Instant renewed_;
  bool may_be_submitted_;
  std::optional<JobId> local_id_;
  bool is_cancelled_ = false;
  bool has_ended_here_ = false;
};

// What the daemon knows a hold by. It has the time of submission, since clients of 0.2.0 may draw an id again.
std::string local_key(const cluster::State& state);
std::optional<JobId> id_in_key(std::string_view key);

// How a job ends that cannot start, or start again, because its order is gone.
Ending lost_with_its_order();

// Cancels a local job that the cluster has given up.
Result<> end_stray(LocalDaemon& daemon, const std::string& key);

}  // namespace bulkhead::bridge
