#pragma once

#include <set>

#include "bulkheadd/handlers/session.hpp"

namespace bulkhead::server {

// Run: one job, answered when it has ended.
class Run : public Session {
 public:
  Run(const JobServices& services, RpcCallPtr call, Setup setup, os::SharedFds stdio);

  void signal(int signal) override;
  void attach(std::uint64_t index, os::SharedFds stdio) override;
  [[nodiscard]] std::size_t fds_for_each_job() const override;

  // The same request has come again while this one is being served. It gets the same reply, and takes over if the first
  // caller goes.
  void add_follower(RpcCallPtr call) { followers_.push_back(std::move(call)); }

 private:
  void begin() override;
  void offer(const lifecycle::History* history);
  void watch_caller();
  using Session::on;
  void on(const lifecycle::AskForStreams& ask) override;
  Result<Command> command_for(const lifecycle::Job& job) override;
  void on(TokenOrder order) override { call_->stream(api::Run::Out{.jobserver = order}); }
  void on(const lifecycle::Deliver& result) override;
  void on(const lifecycle::LastReply& release) override;
  void fail_all(const protocol::Fault& fault);

  os::SharedFds stdio_;  // For its next attempt.
  std::optional<lifecycle::AskForStreams> asked_;
  bool has_offered_ = false;
  std::set<int> early_signals_;
  std::vector<RpcCallPtr> followers_;
  lifecycle::Deliver result_;  // The reply may have to wait for the caller's own slot.
  Budget::Charge charge_;
};

}  // namespace bulkhead::server
