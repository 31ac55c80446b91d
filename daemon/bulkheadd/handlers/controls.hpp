#pragma once

#include "bulkheadd/handlers/requester.hpp"
#include "bulkheadd/pools/overview.hpp"

namespace bulkhead::server {

// What an operator can do to pools while they run. Each change is on disk before it is confirmed.
class Controls {
 public:
  Controls(const JobServices& services, AsyncStore& store, ConfigReloader& reloader, EventPublisher& publisher,
           WorkerPools& workers, const Overview& overview)
      : services_(services),
        store_(store),
        reloader_(reloader),
        publisher_(publisher),
        workers_(workers),
        overview_(overview) {}

  void set_state(const RpcCallPtr& call, const std::string& name, PoolState state);
  void drain(const RpcCallPtr& call, const api::OnePool& request);
  void resize(const RpcCallPtr& call, const api::Resize::In& request);
  void restart(const RpcCallPtr& call, const api::OnePool& request);
  void reload(const RpcCallPtr& call, api::Nothing request);

  void take(const lifecycle::Notice& notice);

 private:
  const policy::Pool* find(const RpcCallPtr& call, const std::string& name);
  void change(const RpcCallPtr& call, const std::string& name, const PoolControl& control, const std::string& what,
              bool drains);
  void reply(RpcCall& call, const std::string& name) const;

  const JobServices& services_;
  AsyncStore& store_;
  ConfigReloader& reloader_;
  EventPublisher& publisher_;
  WorkerPools& workers_;
  const Overview& overview_;
  std::map<std::string, std::vector<RpcCallPtr>> draining_;
};

}  // namespace bulkhead::server
