// From YAML to a Config, in two steps: the file is read before the daemon knows which CPUs its keeper may use.
// Every error reads "FILE:LINE: KEY: what is wrong, and what is allowed".
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/config/topology.hpp"
#include "common/model/config.hpp"

namespace bulkhead::config {

// A valid file whose pools have no CPUs yet.
class Draft {
 public:
  // Both look up users and groups, and so may block.
  static Result<Draft> load(const std::string& path);
  static Result<Draft> parse(std::string_view yaml, const std::string& file_name);

  // One shared pool named `default`, with best-effort isolation.
  static Draft embedded();

  [[nodiscard]] const Settings& settings() const;

  // Gives each pool its CPUs out of `topology`. A `cpu_count` pool keeps those it has in `before` where it can.
  [[nodiscard]] Result<Config> place(const Topology& topology, const std::vector<PoolSpec>& before = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

// The value of `metrics:` or of --metrics: "HOST:PORT" or "off".
Result<MetricsSpec> parse_metrics(std::string_view written);

}  // namespace bulkhead::config
