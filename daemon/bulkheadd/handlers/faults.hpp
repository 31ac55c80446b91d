// The errors that several methods share.
#pragma once

#include "bulkheadd/rpc/router.hpp"
#include "core/lifecycle/effects.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::server {

protocol::Fault fault_for(const lifecycle::Refusal& refusal);
protocol::Fault no_such_pool(const policy::Pools& pools, std::string_view name);
protocol::Fault no_default_pool(const policy::Pools& pools);
protocol::Fault cannot_fit(const Caller& caller, const policy::Pools& pools, const JobClaim& claim, const Error& why);
protocol::Fault no_such_job(JobId id);
protocol::Fault not_allowed(const Caller& caller, const PoolSpec& pool);
protocol::Fault unavailable(const Error& error);
protocol::Fault over_budget();

std::optional<protocol::Fault> check_name(const char* parameter, const std::optional<std::string>& name);
std::optional<protocol::Fault> check_timeout(const char* parameter, const std::optional<Duration>& timeout);

}  // namespace bulkhead::server
