#pragma once

#include "server/handlers/session.hpp"
#include "server/rpc/budget.hpp"

namespace bulkhead::server {

// The methods that open a session, and those that reach one by its token.
class Sessions {
 public:
  Sessions(Engine& engine, Orphans& orphans, const Budget& budget);

  void run(const RpcCallPtr& call, api::Run::In request);
  void batch(const RpcCallPtr& call, api::Batch::In request);
  void feed(const RpcCallPtr& call, api::Feed::In request);
  void attach(const RpcCallPtr& call, const api::Attach::In& request);
  void signal(const RpcCallPtr& call, const api::Signal::In& request);

 private:
  void open(const RpcCallPtr& call, Session::Setup setup, std::vector<Session::Item> items, bool last);

  // Fails the call if there is none.
  std::shared_ptr<Session> find(const RpcCallPtr& call, const std::string& token);

  Session::Services services_;
  const Budget& budget_;
  std::map<std::string, std::shared_ptr<Session>> by_token_;
};

}  // namespace bulkhead::server
