#pragma once

#include "bulkheadd/handlers/batch.hpp"
#include "bulkheadd/handlers/pipelines.hpp"

namespace bulkhead::server {

// The methods that open a session, and those that reach one by its token.
class Sessions {
 public:
  struct PreparedBatch : api::Batch::In {
    std::shared_ptr<const ItemCommand> command;
    std::size_t bytes = 0;
  };

  struct PreparedFeed : api::Feed::In {
    std::size_t bytes = 0;
    std::optional<protocol::Fault> unless_grouped;  // Only its batch knows whether items may hold NULs.
  };

  static Checked<api::Run::In> prepare_run(api::Run::In request);
  static Checked<PreparedBatch> prepare_batch(api::Batch::In request);
  static Checked<PreparedFeed> prepare_feed(api::Feed::In request);

  Sessions(const JobServices& services, const Budget& budget) : services_(services), budget_(budget) {}

  void run(const RpcCallPtr& call, api::Run::In request);
  void batch(const RpcCallPtr& call, PreparedBatch request);
  void feed(const RpcCallPtr& call, PreparedFeed request);
  void attach(const RpcCallPtr& call, const api::Attach::In& request);
  void report_tokens(const RpcCallPtr& call, const api::Tokens::In& request);
  void signal(const RpcCallPtr& call, const api::Signal::In& request);
  void join(const RpcCallPtr& call, api::Join::In request);

 private:
  template <class Kind, class... Arguments>
  void open(const RpcCallPtr& call, Session::Setup setup, Arguments... arguments);

  [[nodiscard]] Session* find(const std::string& scoped_token) const;

  // Fails the call if there is none.
  [[nodiscard]] Session* find(const RpcCallPtr& call, const std::string& token) const;

  const JobServices& services_;
  const Budget& budget_;
  Pipelines pipelines_{services_};
  std::unordered_map<std::string, lifecycle::RequestId> by_token_;
};

}  // namespace bulkhead::server
