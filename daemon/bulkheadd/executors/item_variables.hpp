// The variables that tell a job its items, such as BULKHEAD_RESOURCE_GPU and CUDA_VISIBLE_DEVICES.
//
// A child that a job waits for shares the job's items. A detached job outlives the claim of the job that submitted it,
// so it must not inherit these variables. They are emptied and not removed, since CUDA takes all GPUs if none is named.
#pragma once

#include <map>

#include "core/policy/pools.hpp"

namespace bulkhead::server {

class ItemVariables {
 public:
  // Of a job that is under way.
  explicit ItemVariables(const policy::Job& job);

  // Adds them to the job's own variables, with BULKHEAD_CLAIM_VARIABLES to list those that have no fixed name.
  void add_to(Words& own, const Words& callers_env) const;

  // Empties those of them that name an item, where `env` has them.
  void empty_in(Words& env) const;

 private:
  struct Value {
    std::string items;
    bool is_inherited = false;
  };

  std::map<std::string, Value> values_;  // By the variable's name.
};

// Empties the variables that BULKHEAD_CLAIM_VARIABLES lists, and removes the list. That also covers a claim whose
// resource a reload has removed, and one that another daemon has granted.
void empty_listed_item_variables(Words& env);

// The entries of `env` that are the variable of some pool's resource.
Words only_item_variables(const Words& env, const policy::Pools& pools);

// Whether `env` may have a value for the variable of some pool's resource.
bool sets_an_item_variable(const Words& env, const policy::Pools& pools);

}  // namespace bulkhead::server
