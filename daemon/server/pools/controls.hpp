#pragma once

#include "server/pools/overview.hpp"

namespace bulkhead::server {

// What an operator can do to one pool while it runs. Each change is on disk before it is confirmed.
class Controls : public Observer {
 public:
  Controls(Engine& engine, ConfigReloader& reloader, EventPublisher& publisher, Calls& calls, const Overview& overview)
      : engine_(engine), reloader_(reloader), publisher_(publisher), calls_(calls), overview_(overview) {}

  void set_state(const RpcCallPtr& call, const std::string& name, PoolState state);
  void drain(const RpcCallPtr& call, const api::OnePool& request);
  void resize(const RpcCallPtr& call, const api::Resize::In& request);

  void happened(const policy::Effect& effect) override;

 private:
  const policy::Pool* find(const RpcCallPtr& call, const std::string& name);
  void change(const RpcCallPtr& call, const std::string& name, const PoolControl& control, const std::string& what,
              bool drains);
  void reply(RpcCall& call, const std::string& name) const;

  Engine& engine_;
  ConfigReloader& reloader_;
  EventPublisher& publisher_;
  Calls& calls_;
  const Overview& overview_;
  std::map<std::string, std::vector<RpcCallPtr>> draining_;
};

}  // namespace bulkhead::server
