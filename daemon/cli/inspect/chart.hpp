#pragma once

// The picture that `timeline` draws.

#include <string>
#include <vector>

#include "common/protocol/api.hpp"

namespace bulkhead::client {

struct Timeline {
  WallTime since;
  WallTime until;
  std::vector<api::Pool> pools;
  std::vector<api::Job> jobs;  // Of all pools, since a parent and its children may be in different ones.
  std::vector<api::PastAlert> alerts;
  BULKHEAD_FIELDS(since, until, pools, jobs, alerts)
};

// Its size depends on the number of pools, and hardly on that of jobs.
std::string draw_chart(const Timeline& timeline, const std::optional<std::string>& only_pool);

}  // namespace bulkhead::client
