#pragma once

#include "common/config/pools.hpp"
#include "common/config/yaml.hpp"
#include "common/model/config.hpp"

namespace bulkhead::config {

// All that the file says.
struct TopLevel : Settings {
  std::vector<PoolDraft> pools;
  Spot reserve_spot;
};

Result<TopLevel> read_top_level(const Document& document, const std::string& file);

}  // namespace bulkhead::config
