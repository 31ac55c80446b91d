// Wait and WaitAll.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"
#include "common/base/units.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostViewsOnTheLoop = 100;
constexpr std::size_t kBytesOfAReport = 1000;

struct Order : api::WaitAll::In {
  bool is_for_one = false;
};

api::JobsReply reply_with(const std::vector<lifecycle::Report>& reports) {
  api::JobsReply reply;
  for (const lifecycle::Report& report : reports) reply.jobs.push_back(view_of(*report, wording::kOperator));
  return reply;
}

class Wait : public Requester {
 public:
  Wait(const JobServices& services, RpcCallPtr call, Order order)
      : Requester(services, std::move(call)), order_(std::move(order)), charge_(*caller().account) {}

 private:
  void begin() override {
    if (order_.timeout > kLongestDuration) return fail(invalid_parameter({"timeout", "must be at most 100 years"}));
    if (order_.ids.size() > kMostViewsOnTheLoop && caller().account->is_overdrawn()) return fail(over_budget());
    close_at_hangup();
    nest([this] { find_own(order_.ids, {}, [this](const lifecycle::History& history) { watch(history); }); });
  }

  void watch(const lifecycle::History& history) {
    charge_.set(order_.ids.size() * kBytesOfAReport);
    tell(lifecycle::Watch{id(), order_.ids, &history});
    tell(lifecycle::Seal{id()});
    if (!order_.timeout) return;
    // The reply still waits for the caller's own slot, if it has lent one.
    timer_.emplace(services_.loop, [this] { tell(lifecycle::GiveUp{id()}); });
    timer_->set_after(*order_.timeout);
  }

  void on(const lifecycle::Deliver& result) override { reports_[result.report->record.id] = result.report; }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    std::vector<lifecycle::Report> reports;
    for (const JobId job : order_.ids) {
      if (reports.emplace_back(reports_[job])) continue;
      return fail(protocol::fault(protocol::error::kTimedOut, "gave up waiting for job {}, which goes on", job));
    }
    if (order_.is_for_one) {
      call_->reply(api::JobReply{view_of(*reports.front(), wording::kOperator)});
    } else if (reports.size() <= kMostViewsOnTheLoop) {
      call_->reply(reply_with(reports));
    } else {
      call_->reply_slowly([reports] { return reply_with(reports); }, reports.size() * kBytesOfAReport);
    }
    close();
  }

  Order order_;
  Budget::Charge charge_;
  std::unordered_map<JobId, lifecycle::Report> reports_;
  std::optional<event::Timer> timer_;
};

}  // namespace

void wait_for_one(const JobServices& services, const RpcCallPtr& call, const api::Wait::In& request) {
  start<Wait>(services, call, Order{{{request.id}, request.timeout}, true});
}

void wait_for_all(const JobServices& services, const RpcCallPtr& call, api::WaitAll::In request) {
  start<Wait>(services, call, Order{std::move(request)});
}

}  // namespace bulkhead::server
