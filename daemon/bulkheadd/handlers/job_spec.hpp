// From a request to what its jobs have in common, with everything checked.
#pragma once

#include "bulkheadd/dispatch/owner.hpp"
#include "bulkheadd/handlers/faults.hpp"
#include "bulkheadd/handlers/sandboxes.hpp"
#include "common/model/config.hpp"
#include "common/protocol/api.hpp"

namespace bulkhead::server {

constexpr const char* kShownForACall = "(a call)";

// What a caller says about earlier sendings of a request. It names a time and not an age, since the request may lie
// unread for as long as a daemon takes to start.
struct Sending {
  bool is_first = false;
  std::optional<WallTime> first_at;
};

struct JobSpec {
  JobRecord record;  // Without an id.
  std::shared_ptr<Program> program;
  std::string token;  // Scoped to the user and the kind of request; empty if there is none.
  Sending sending;
  bool names_pool = true;  // Else it has the default, or none.
};

enum class Runs { command, calls };

// The part that needs no caller, for a method's `prepare`. It also drops the variables that are bulkhead's own.
std::optional<protocol::Fault> prepare_request(api::JobRequest& request, Runs runs = Runs::command);

// Which pools a caller may ask for what.
struct PoolRules {
  const policy::Pools& pools;
  const Settings& settings;  // A reload changes them in place.
  Sandboxes& sandboxes;

  [[nodiscard]] Checked<JobSpec> make_spec(const Caller& caller, JobKind kind, api::JobRequest request) const;

  // For a call or a lease. It has been checked.
  [[nodiscard]] Checked<JobRecord> make_record(const Caller& caller, JobKind kind,
                                               const std::optional<std::string>& pool, Terms terms) const;

  // Whether the pool exists and takes such a job from the caller. A reload can change that, so ask right before
  // offering it.
  [[nodiscard]] std::optional<protocol::Fault> check(const Caller& caller, const JobRecord& record) const;

  // As `check`, for a command of the caller's that the keeper is to spawn.
  [[nodiscard]] std::optional<protocol::Fault> check_spawn(const Caller& caller, const JobRecord& record) const;
};

// The caller's identity, nice value and limits, as the kernel reports them, and a minimal environment.
ExecContext context_of(const Caller& caller);

Command fallback_for_call(const Caller& caller, const lifecycle::Job& job, Payload input);

std::string scoped_token(const Caller& caller, JobKind kind, std::string_view token);

}  // namespace bulkhead::server
