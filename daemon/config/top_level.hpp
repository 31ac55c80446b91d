#pragma once

#include "config/pools.hpp"
#include "config/yaml.hpp"
#include "model/config.hpp"

namespace bulkhead::config {

// All that the file says.
struct TopLevel : Settings {
  std::vector<PoolDraft> pools;
  Spot reserve_spot;
};

Result<TopLevel> read_top_level(const Document& document, const std::string& file);

}  // namespace bulkhead::config
