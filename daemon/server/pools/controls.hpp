#pragma once

#include "server/pools/overview.hpp"

namespace bulkhead::server {

// What an operator can do to one pool while it runs. Each change is on disk before it is confirmed.
class Controls : public Observer {
 public:
  Controls(Engine& engine, Configurator& configurator, Herald& herald, Calls& calls, const Overview& overview)
      : engine_(engine), configurator_(configurator), herald_(herald), calls_(calls), overview_(overview) {}

  void set_state(const CallPtr& call, const std::string& name, PoolState state);
  void drain(const CallPtr& call, const api::OnePool& request);
  void resize(const CallPtr& call, const api::Resize::In& request);

  void happened(const core::Effect& effect) override;

 private:
  const core::Pool* find(const CallPtr& call, const std::string& name);
  void change(const CallPtr& call, const std::string& name, const PoolControl& control, const std::string& what,
              bool drains);
  void reply(Call& call, const std::string& name) const;

  Engine& engine_;
  Configurator& configurator_;
  Herald& herald_;
  Calls& calls_;
  const Overview& overview_;
  std::map<std::string, std::vector<CallPtr>> draining_;
};

}  // namespace bulkhead::server
