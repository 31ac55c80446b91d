#pragma once

#include <map>

#include "core/policy/effects.hpp"
#include "core/policy/pool.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::policy {

// The pools, and all that can keep one from starting jobs though it has slots.
class Pools {
 public:
  using ByName = std::map<std::string, Pool, std::less<>>;

  Pools(Agenda& agenda, Effects& effects) : agenda_(agenda), effects_(effects) {}

  // Pools that are left out retire: they finish their jobs and are then removed.
  void configure(const std::vector<PoolSpec>& specs);
  void retire(const PoolSpec& spec);
  void control(const std::string& name, const PoolControl& control);
  void set_lost_cpus(const std::string& name, bool has_lost_cpus);
  void set_launching(bool is_possible);
  void set_storing(bool is_possible);

  // Returns the pools that have new rates.
  std::vector<const Pool*> observe(const std::vector<Sample>& samples, Instant taken);
  void advance(Instant now);
  void touch_all();

  // Effects may still point to a removed pool, so it lasts until `sweep`.
  void remove(Pool& pool);
  void sweep() { removed_.clear(); }

  [[nodiscard]] ByName::const_iterator begin() const { return pools_.begin(); }
  [[nodiscard]] ByName::const_iterator end() const { return pools_.end(); }
  [[nodiscard]] std::size_t size() const { return pools_.size(); }
  [[nodiscard]] const Pool* find(std::string_view name) const;
  [[nodiscard]] Pool& at(const std::string& name) { return pools_.at(name); }

  [[nodiscard]] const HostHoldings& host_holdings() const { return host_holdings_; }
  [[nodiscard]] bool can_launch() const { return can_launch_; }
  [[nodiscard]] bool can_store() const { return can_store_; }
  [[nodiscard]] bool is_shed(const Pool& pool) const {
    return pool.spec().tier == Tier::sheddable && shedding_.cause();
  }
  [[nodiscard]] std::optional<Hold> hold_on(const Pool& pool) const;

  // Whether it starts nothing at all. One that awaits its probes still starts what those need.
  [[nodiscard]] bool is_held(const Pool& pool) const;
  [[nodiscard]] Instant deadline() const { return shedding_.deadline(); }

 private:
  Agenda& agenda_;
  Effects& effects_;
  HostHoldings host_holdings_;
  ByName pools_;
  std::vector<ByName::node_type> removed_;
  Shedding shedding_;
  bool can_launch_ = true;
  bool can_store_ = true;
};

}  // namespace bulkhead::policy
