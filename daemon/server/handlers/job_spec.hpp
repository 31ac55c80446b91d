// From a request to what its jobs have in common, with everything checked.
#pragma once

#include "protocol/api.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

constexpr std::size_t kLongestShownCommand = 500;

// What a caller says about earlier sendings of a request. It names a time and not an age, since the request may lie
// unread for as long as a daemon takes to start.
struct Sending {
  bool is_first = false;
  std::optional<WallTime> first_at;
};

template <class T>
using Checked = tl::expected<T, protocol::Fault>;

struct JobSpec {
  JobRecord record;  // Without an id or a command.
  Words argv;
  ExecContext surroundings;
  std::string token;  // Scoped to the user and the kind of request; empty if there is none.
  Sending sending;

  // A job that runs `command` on these terms.
  [[nodiscard]] JobPtr make_job(const Words& command, Sponsor& sponsor) const;
};

Checked<JobSpec> make_order(const Engine& engine, const Caller& caller, JobKind kind, api::JobRequest request);

// The name of the pool that a request means.
Checked<std::string> choose_pool(const Engine& engine, const std::optional<std::string>& named);

// Whether the pool exists and takes such a job from the caller. A reload can change that, so ask right before
// admitting.
std::optional<protocol::Fault> check_pool(const Engine& engine, const Caller& caller, const JobRecord& record);

// The caller's identity, nice value and limits, as the kernel reports them, and a minimal environment.
ExecContext surroundings_of(const Caller& caller);

std::string scoped_token(const Caller& caller, JobKind kind, std::string_view token);

std::optional<protocol::Fault> check_name(const char* parameter, const std::optional<std::string>& name);
std::optional<protocol::Fault> check_timeout(const char* parameter, const std::optional<Duration>& timeout);
protocol::Fault no_such_pool(const Engine& engine, std::string_view name);
protocol::Fault no_such_job(JobId id);
protocol::Fault not_allowed(const Caller& caller, const PoolSpec& pool);
protocol::Fault not_yours(JobId id);
protocol::Fault unavailable(const Error& error);

}  // namespace bulkhead::server
