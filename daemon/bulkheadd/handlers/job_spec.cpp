#include "bulkheadd/handlers/job_spec.hpp"

#include <csignal>

#include "bulkheadd/executors/process_executor.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/process.hpp"

namespace bulkhead::server {
namespace {

std::optional<protocol::Fault> check_claim(const api::JobRequest& request, Runs runs) {
  if (runs == Runs::calls && (request.slots || request.memory || !request.use.empty())) {
    return invalid_parameter({"call", "takes one slot for each item, and no other claim"});
  }
  if (request.slots == 0U) return invalid_parameter({"slots", "must be at least 1"});
  if (request.use.size() > kMostResources) {
    return invalid_parameter({"use", text("may name at most {} resources", kMostResources)});
  }
  for (const api::Use& use : request.use) {
    if (use.count == 0U) return invalid_parameter({"use", "needs a count of at least 1"});
    if (!use.items.empty()) return invalid_parameter({"use", "cannot choose its items"});
    if (std::ranges::count(request.use, use.resource, &api::Use::resource) == 1) continue;
    return invalid_parameter({"use", text("names {} twice; name it once, with a count", in_quotes(use.resource))});
  }
  return std::nullopt;
}

SharedClaim claim_in(const api::JobRequest& request) {
  JobClaim claim{request.slots.value_or(1), request.memory.value_or(0)};
  for (const api::Use& use : request.use) claim.uses.push_back({use.resource, use.count.value_or(1)});
  std::ranges::sort(claim.uses, {}, &JobClaim::Use::resource);
  return SharedClaim(std::move(claim));
}

std::optional<protocol::Fault> check_request(const api::JobRequest& request, Runs runs) {
  const auto bad = [](const char* name, std::string problem) { return invalid_parameter({name, std::move(problem)}); };
  const auto is_signal = [](int signal) { return signal > 0 && signal < NSIG; };
  if (request.argv.empty() && runs == Runs::command) return bad("argv", "must name a command");
  if (!request.argv.empty() && runs == Runs::calls) return bad("argv", "cannot stand beside 'call'");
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
  if (auto fault = check_claim(request, runs)) return fault;
  return check_timeout("queue_timeout", request.queue_timeout);
}

ExecContext context_for(const Caller& caller, api::JobRequest& request) {
  ExecContext context = context_of(caller);
  if (!request.cwd.data.empty()) context.cwd = std::move(request.cwd.data);
  if (!request.env.empty() || request.empty_env) context.env = std::move(request.env);
  context.umask = request.umask.value_or(context.umask);
  for (const int signal : request.ignored_signals) context.ignored_signals |= std::uint64_t{1} << (signal - 1);
  if (request.open_files && !context.limits.empty()) {
    std::uint64_t& soft = context.limits[RLIMIT_NOFILE].soft;
    soft = std::min(soft, *request.open_files);
  }
  return context;
}

}  // namespace

std::optional<protocol::Fault> prepare_request(api::JobRequest& request, Runs runs) {
  if (auto fault = check_request(request, runs)) return fault;
  if (request.env.empty()) return std::nullopt;
  Words kept;
  kept.joined.reserve(request.env.joined.size());
  for (const std::string_view entry : request.env.split()) {
    if (!is_own_variable(entry)) kept.add(entry);
  }
  request.env = std::move(kept);
  request.empty_env = true;  // If nothing is left, that is meant.
  return std::nullopt;
}

Checked<JobSpec> PoolRules::make_spec(const Caller& caller, JobKind kind, api::JobRequest request) const {
  if (caller.account->is_overdrawn()) return tl::unexpected(over_budget());
  if (caller.user.lookup_error && request.env.empty() && !request.empty_env) {
    return tl::unexpected(unavailable(
        {text("the job needs its user's name and home, but {}; connect again later", *caller.user.lookup_error)}));
  }
  JobRecord record{.kind = kind,
                   .user = caller.identity.uid,
                   .pool = request.pool.value_or(settings.default_pool.value_or("")),
                   .command = shown_command(request.argv),
                   .user_name = caller.user.name,
                   .terms = Terms{request.timeout, request.queue_timeout, request.priority.value_or(0),
                                  request.retries.value_or(0)}};
  record.terms.edit().claim = claim_in(request);
  Program program{std::move(request.argv), context_for(caller, request)};
  program.leftovers = request.leftovers;
  return JobSpec{std::move(record),
                 std::make_shared<Program>(std::move(program)),
                 request.token ? scoped_token(caller, kind, *request.token) : "",
                 {request.token_is_new, request.first_sent_at},
                 request.pool.has_value()};
}

Checked<JobRecord> PoolRules::make_record(const Caller& caller, JobKind kind, const std::optional<std::string>& pool,
                                          Terms terms) const {
  JobRecord record{.kind = kind,
                   .user = caller.identity.uid,
                   .pool = pool.value_or(settings.default_pool.value_or("")),
                   .command = kind == JobKind::lease ? describe_lease(caller.process.original_pid()) : kShownForACall,
                   .user_name = caller.user.name,
                   .terms = std::move(terms)};
  if (auto fault = check(caller, record)) return tl::unexpected(std::move(*fault));
  return record;
}

std::optional<protocol::Fault> PoolRules::check(const Caller& caller, const JobRecord& record) const {
  const policy::Pool* pool = pools.find(record.pool);
  if (record.pool.empty() && !settings.default_pool) return no_default_pool(pools);
  if (pool == nullptr) return no_such_pool(pools, record.pool);
  const PoolSpec& spec = pool->spec();
  if (!is_allowed(caller.identity, spec)) return not_allowed(caller, spec);
  if (record.kind == JobKind::call && !spec.worker) {
    return protocol::fault(protocol::error::kInvalid, "pool '{}' has no worker to call; give it `worker:`, or use run",
                           spec.name);
  }
  for (const auto& [key, asked, limit] : {std::tuple("timeout", record.terms->timeout, spec.timeout),
                                          {"queue_timeout", record.terms->queue_timeout, spec.queue_timeout}}) {
    if (!limit || asked <= limit) continue;
    return protocol::fault(protocol::error::kInvalid, "a {} of {} is more than pool '{}' allows, which is {}", key,
                           format_duration(*asked), spec.name, format_duration(*limit));
  }
  if (const Result<> fits = check_fit(*record.terms->claim, spec, pool->concurrency()); !fits) {
    return cannot_fit(caller, pools, *record.terms->claim, fits.error());
  }
  return std::nullopt;
}

std::optional<protocol::Fault> PoolRules::check_spawn(const Caller& caller, const JobRecord& record) const {
  if (auto fault = check(caller, record)) return fault;
  return sandboxes.check(caller, pools.find(record.pool)->spec());
}

ExecContext context_of(const Caller& caller) {
  return {.identity = caller.identity,
          .env = minimal_environment(caller.user),
          .nice = caller.nice,
          .deference = caller.deference,
          .limits = caller.limits,
          .may_gain_privileges = caller.may_gain_privileges()};
}

Command fallback_for_call(const Caller& caller, const lifecycle::Job& job, Payload input) {
  const std::optional<WorkerSpec>& worker = job.pool->spec().worker;
  Program program{worker ? worker->command : Words(), context_of(caller)};
  return {.program = std::make_shared<const Program>(std::move(program)), .input_bytes = std::move(input)};
}

std::string scoped_token(const Caller& caller, JobKind kind, std::string_view token) {
  return text("{}/{}/{}", caller.identity.uid, name_of(kind), token);
}

}  // namespace bulkhead::server
