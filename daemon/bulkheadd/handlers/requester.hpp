#pragma once

#include <unordered_map>

#include "bulkheadd/executors/parent_finder.hpp"
#include "bulkheadd/handlers/job_spec.hpp"
#include "bulkheadd/storage/job_finder.hpp"

namespace bulkhead::server {

class Requesters;

// All that a request about jobs may use.
struct JobServices {
  event::Loop& loop;
  Inbox& inbox;
  const lifecycle::JobTable& jobs;
  PoolRules rules;
  const JobFinder& finder;
  const ParentFinder& parents;
  Requesters& requesters;
  const keeper::Welcome& keeper;
};

// A deadline runs from when its request was first sent, or else from now.
std::optional<Deadline> deadline_in(std::optional<Duration> length, std::optional<WallTime> first_sent = {});

// One that is held, and is the caller's own.
const lifecycle::Job* find_lease(const JobServices& services, const Caller& caller, JobId id);

// The caller's side of one request of the lifecycle: it turns a call into events, and effects into replies.
class Requester : public Owner {
 public:
  Requester(const JobServices& services, RpcCallPtr call, std::optional<Deadline> deadline = {})
      : services_(services), call_(std::move(call)), deadline_(deadline) {}

  [[nodiscard]] const Caller& caller() const override { return call_->caller(); }
  [[nodiscard]] lifecycle::RequestId id() const { return id_; }

  // Answers with an error, and cancels what the request owns.
  void fail(const protocol::Fault& fault);

 protected:
  virtual void begin() = 0;
  virtual void on(const lifecycle::BatchOpened& /*opened*/) {}
  virtual void on(const lifecycle::Accepted& /*accepted*/) {}
  virtual void on(const lifecycle::AskForStreams& /*ask*/) {}
  virtual void on(const lifecycle::Leased& /*leased*/) {}
  virtual void on(TokenOrder /*order*/) {}
  virtual void on(const lifecycle::Remark& /*remark*/) {}
  virtual void on(const lifecycle::Deliver& /*result*/) {}
  virtual void on(const lifecycle::CalledOff& /*called_off*/) {}
  virtual void on(const lifecycle::LastReply& release) = 0;

  void tell(lifecycle::Event event) { services_.inbox.tell(std::move(event)); }

  // After this, nothing of the requester is called any more.
  void close();
  void close_at_hangup();

  // Makes the request part of the job that its caller belongs to, if any, and then goes on.
  template <class Next>
  void nest(Next next) {
    services_.parents.find(call_, while_open([this, next](std::optional<JobId> parent) {
                             if (parent) nest_in(*parent);
                             next();
                           }));
  }

  // As that, unless the caller names a lease. One that has been released is no parent any more.
  template <class Next>
  void nest(std::optional<JobId> lease, Next next) {
    if (!lease || find_lease(services_, caller(), *lease) == nullptr) return nest(next);
    nest_in(*lease);
    next();
  }

  [[nodiscard]] bool is_late() const { return deadline_ && clock_now() >= deadline_->at; }

  // Goes on if all the jobs exist and are the caller's own, and else fails.
  void find_own(std::vector<JobId> ids, std::vector<std::string> tokens,
                std::function<void(const lifecycle::History&)> next);

  // A callback that does nothing once the request is closed.
  template <class Use>
  auto while_open(Use use) const {
    return [&services = services_, id = id_, use = std::move(use)](auto&&... arguments) {
      if (is_open(services, id)) use(std::forward<decltype(arguments)>(arguments)...);
    };
  }

  const JobServices& services_;
  RpcCallPtr call_;
  std::optional<Deadline> deadline_;
  std::optional<std::string> parents_pool_;  // A request that names no pool stays there.

 private:
  friend class Requesters;

  static bool is_open(const JobServices& services, lifecycle::RequestId id);
  void nest_in(JobId parent);

  lifecycle::RequestId id_ = 0;
  const Caller* first_caller_ = nullptr;  // Only a key, since another caller may take the request over.
};

// The one owner of requesters.
class Requesters {
 public:
  Requesters(event::Loop& loop, Inbox& inbox) : loop_(loop), inbox_(inbox) {}

  lifecycle::RequestId open(std::unique_ptr<Requester> requester);
  void close(lifecycle::RequestId id);

  // For a request that no caller has made, and whose effects nobody needs.
  lifecycle::RequestId take_id() { return ++last_id_; }
  [[nodiscard]] Requester* find(lifecycle::RequestId id) const;
  // The last request that came on the caller's connection, or 0 if that has been closed.
  [[nodiscard]] lifecycle::RequestId latest_of(const Caller& caller) const;

  void carry_out(const lifecycle::ForRequest& effect) const;

 private:
  event::Loop& loop_;
  Inbox& inbox_;
  std::unordered_map<lifecycle::RequestId, std::unique_ptr<Requester>> open_;
  std::vector<std::unique_ptr<Requester>> closed_;  // One may close itself, so they last until the callback returns.
  std::unordered_map<const Caller*, lifecycle::RequestId> latest_;
  lifecycle::RequestId last_id_ = 0;
};

// The handler of a method that one requester serves.
template <class Served, class Request>
void start(const JobServices& services, const RpcCallPtr& call, Request request) {
  services.requesters.open(std::make_unique<Served>(services, call, std::move(request)));
}

}  // namespace bulkhead::server
