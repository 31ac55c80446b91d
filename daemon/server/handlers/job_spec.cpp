#include "server/handlers/job_spec.hpp"

#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/process.hpp"
#include "server/rpc/router.hpp"

namespace bulkhead::server {
namespace {

std::vector<std::string_view> pool_names(const Engine& engine) {
  std::vector<std::string_view> names;
  for (const auto& [name, pool] : engine.policy().pools()) {
    if (!pool.retiring) names.emplace_back(name);
  }
  return names;
}

std::optional<protocol::Fault> check_request(const api::JobRequest& request) {
  const auto bad = [](const char* name, std::string problem) { return invalid_parameter({name, std::move(problem)}); };
  const auto is_signal = [](int signal) { return signal > 0 && signal < NSIG; };
  if (request.argv.empty()) return bad("argv", "must name a command");
  if (request.argv.joined.size() + request.env.joined.size() > kLongestCommandLine) {
    return bad("argv", text("and 'env' may take at most {} together", format_size(kLongestCommandLine)));
  }
  if (const std::string& cwd = request.cwd.data;
      !cwd.empty() && (cwd.front() != '/' || cwd.find('\0') != std::string::npos)) {
    return bad("cwd", "must be an absolute path");
  }
  if (request.umask > 0777U) return bad("umask", "must be at most 511, which is 0777");
  if (!std::ranges::all_of(request.ignored_signals, is_signal)) return bad("ignored_signals", "must be signal numbers");
  if (request.retries > api::kMostRetries) return bad("retries", text("must be at most {}", api::kMostRetries));
  if (auto fault = check_name("token", request.token)) return fault;
  if (request.token_is_new && request.first_sent_at) return bad("first_sent_at", "cannot stand beside 'token_is_new'");
  if (auto fault = check_timeout("timeout", request.timeout)) return fault;
  return check_timeout("queue_timeout", request.queue_timeout);
}

void apply_request(const api::JobRequest& request, ExecContext& surroundings) {
  if (!request.cwd.data.empty()) surroundings.cwd = request.cwd.data;
  if (!request.env.empty() || request.empty_env) {
    surroundings.env = {};
    for (const std::string_view entry : request.env.split()) {
      if (!is_own_variable(entry)) surroundings.env.add(entry);
    }
  }
  surroundings.umask = request.umask.value_or(surroundings.umask);
  for (const int signal : request.ignored_signals) surroundings.ignored_signals |= std::uint64_t{1} << (signal - 1);
  if (request.open_files && !surroundings.limits.empty()) {
    std::uint64_t& soft = surroundings.limits[RLIMIT_NOFILE].soft;
    soft = std::min(soft, *request.open_files);
  }
}

}  // namespace

JobPtr JobSpec::make_job(const Words& command, Sponsor& sponsor) const {
  auto job = std::make_shared<Job>();
  job->record = record;
  job->record.command = shell_words(command, kLongestShownCommand);
  job->arrived = clock_now();
  job->sponsor = &sponsor;
  return job;
}

Checked<JobSpec> make_order(const Engine& engine, const Caller& caller, JobKind kind, api::JobRequest request) {
  if (auto fault = check_request(request)) return tl::unexpected(std::move(*fault));
  if (caller.user.lookup_error && request.env.empty() && !request.empty_env) {
    return tl::unexpected(unavailable(
        {text("the job needs its user's name and home, but {}; connect again later", *caller.user.lookup_error)}));
  }
  auto pool = choose_pool(engine, request.pool);
  if (!pool) return tl::unexpected(std::move(pool.error()));
  JobSpec order{
      .record = {.kind = kind,
                 .user = caller.identity.uid,
                 .pool = std::move(*pool),
                 .user_name = caller.user.name,
                 .terms = {request.timeout, request.queue_timeout, request.priority.value_or(0),
                           request.retries.value_or(0)}},
      .argv = std::move(request.argv),
      .surroundings = surroundings_of(caller),
      .token = request.token ? scoped_token(caller, kind, *request.token) : "",
      .sending = {request.token_is_new, request.first_sent_at},
  };
  apply_request(request, order.surroundings);
  return order;
}

Checked<std::string> choose_pool(const Engine& engine, const std::optional<std::string>& named) {
  if (const auto& name = named ? named : engine.context().settings.default_pool) return *name;
  return tl::unexpected(protocol::fault(protocol::error::kNoSuchPool,
                                        "name a pool with -p, since there is no default_pool: {}",
                                        shorten(join(pool_names(engine), ", "), 400)));
}

std::optional<protocol::Fault> check_pool(const Engine& engine, const Caller& caller, const JobRecord& record) {
  const policy::Pool* pool = engine.policy().find_pool(record.pool);
  if (pool == nullptr) return no_such_pool(engine, record.pool);
  const PoolSpec& spec = pool->spec;
  if (!is_allowed(caller.identity, spec)) return not_allowed(caller, spec);
  for (const auto& [key, asked, limit] : {std::tuple("timeout", record.terms.timeout, spec.timeout),
                                          {"queue_timeout", record.terms.queue_timeout, spec.queue_timeout}}) {
    if (!limit || asked <= limit) continue;
    return protocol::fault(protocol::error::kInvalid, "a {} of {} is more than pool '{}' allows, which is {}", key,
                           format_duration(*asked), spec.name, format_duration(*limit));
  }
  return std::nullopt;
}

ExecContext surroundings_of(const Caller& caller) {
  return {.identity = caller.identity,
          .env = minimal_environment(caller.user),
          .nice = caller.nice,
          .deference = caller.deference,
          .limits = caller.limits};
}

std::string scoped_token(const Caller& caller, JobKind kind, std::string_view token) {
  return text("{}/{}/{}", caller.identity.uid, name_of(kind), token);
}

std::optional<protocol::Fault> check_name(const char* parameter, const std::optional<std::string>& name) {
  if (!name || (!name->empty() && name->size() <= api::kLongestName && name->find('\0') == std::string::npos))
    return std::nullopt;
  return invalid_parameter({parameter, text("must have 1 to {} bytes, and no NUL", api::kLongestName)});
}

std::optional<protocol::Fault> check_timeout(const char* parameter, const std::optional<Duration>& timeout) {
  if (!timeout || (*timeout > 0s && *timeout <= kLongestDuration)) return std::nullopt;
  return invalid_parameter({parameter, "must be more than 0 and at most 100 years; leave it out for none"});
}

protocol::Fault no_such_pool(const Engine& engine, std::string_view name) {
  const auto names = pool_names(engine);
  const std::string hint = suggestion(name, names);
  return protocol::fault(protocol::error::kNoSuchPool, "there is no pool {}{}", in_quotes(name),
                         hint.empty() ? "; the pools are " + shorten(join(names, ", "), 400) : hint);
}

protocol::Fault no_such_job(JobId id) {
  return protocol::fault(protocol::error::kNoSuchJob, "there is no job {}, or it has left the history", id);
}

protocol::Fault not_allowed(const Caller& caller, const PoolSpec& pool) {
  return protocol::fault(protocol::error::kNotPermitted, "user {} is not on the allow list of pool '{}'",
                         caller.user.name, pool.name);
}

protocol::Fault not_yours(JobId id) {
  return protocol::fault(protocol::error::kNotPermitted, "job {} is another user's", id);
}

protocol::Fault unavailable(const Error& error) { return {protocol::error::kUnavailable, error.message}; }

}  // namespace bulkhead::server
