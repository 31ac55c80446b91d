#include "bulkheadd/handlers/faults.hpp"

#include <unistd.h>

#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/protocol/api.hpp"
#include "core/wording/reasons.hpp"

namespace bulkhead::server {
namespace {

using protocol::Fault;
namespace error = protocol::error;

std::vector<std::string_view> names_of(const policy::Pools& pools) {
  std::vector<std::string_view> names;
  for (const auto& [name, pool] : pools) {
    if (!pool.is_retiring) names.emplace_back(name);
  }
  return names;
}

}  // namespace

Fault fault_for(const lifecycle::Refusal& refusal) {
  return std::visit(
      Overloaded{
          [](const Rejected& why) {
            return Fault{error::kRejected, describe(why), why.pool, why.reason};
          },
          [](const policy::TooDeep& why) {
            return Fault{error::kDeadlock, wording::describe(why)};
          },
          [](const policy::Cycle& why) {
            return Fault{error::kDeadlock, wording::describe(why)};
          },
          [](const policy::ClaimDeadlock& why) {
            return Fault{error::kDeadlock, wording::describe(why)};
          },
          [](const lifecycle::NoId& why) { return unavailable({why.error}); },
          [](const lifecycle::NotStored& why) { return unavailable({"the job was not accepted: " + why.error}); },
          [](const lifecycle::NoSuchJob& why) { return no_such_job(why.job); },
          [](lifecycle::TokenInUse) {
            return invalid_parameter({"token", "is that of a request that is under way"});
          },
          [](lifecycle::OfferAgain) { return unavailable({"the job that had this key has just ended; submit again"}); },
          [](lifecycle::NotDurable) {
            return unavailable(
                {"the job is cancelled, but a restart may bring it back, since the store cannot be "
                 "written; `bulkhead status` says why"});
          },
      },
      refusal);
}

Fault no_such_pool(const policy::Pools& pools, std::string_view name) {
  const auto names = names_of(pools);
  const std::string hint = suggestion(name, names);
  return protocol::fault(error::kNoSuchPool, "there is no pool {}{}{}", in_quotes(name),
                         ::geteuid() == 0 ? "" : " in your own daemon",
                         hint.empty() ? "; the pools are " + shorten(join(names, ", "), 400) : hint);
}

Fault no_default_pool(const policy::Pools& pools) {
  return protocol::fault(error::kNoSuchPool, "name a pool with -p, since there is no default_pool: {}",
                         shorten(join(names_of(pools), ", "), 400));
}

Fault cannot_fit(const Caller& caller, const policy::Pools& pools, const JobClaim& claim, const Error& why) {
  for (const std::string_view name : names_of(pools)) {
    const policy::Pool& pool = *pools.find(name);
    if (!is_allowed(caller.identity, pool.spec()) || !check_fit(claim, pool.spec(), pool.concurrency())) continue;
    return protocol::fault(error::kInvalid, "{}; the job would fit with -p {}", why.message, name);
  }
  return {error::kInvalid, why.message};
}

Fault no_such_job(JobId id) {
  return protocol::fault(error::kNoSuchJob, "there is no job {}, or it has left the history", id);
}

Fault not_allowed(const Caller& caller, const PoolSpec& pool) {
  return protocol::fault(error::kNotPermitted, "user {} is not on the allow list of pool '{}'", caller.user.name,
                         pool.name);
}

Fault unavailable(const Error& cause) { return {error::kUnavailable, cause.message}; }

Fault over_budget() { return {error::kLimitExceeded, Budget::describe_limit()}; }

std::optional<Fault> check_name(const char* parameter, const std::optional<std::string>& name) {
  if (!name || (!name->empty() && name->size() <= api::kLongestName && name->find('\0') == std::string::npos))
    return std::nullopt;
  return invalid_parameter({parameter, text("must have 1 to {} bytes, and no NUL", api::kLongestName)});
}

std::optional<Fault> check_timeout(const char* parameter, const std::optional<Duration>& timeout) {
  if (!timeout || (*timeout > 0s && *timeout <= kLongestDuration)) return std::nullopt;
  return invalid_parameter({parameter, "must be more than 0 and at most 100 years; leave it out for none"});
}

}  // namespace bulkhead::server
