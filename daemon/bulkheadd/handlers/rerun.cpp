// Rerun: a Submit whose command comes from the store.
//
// The new job keeps the conditions of the old one. Each is judged by the latest run of the job that it names, so a
// deploy that was skipped can be rerun once its tests have been rerun with success, and waits for them while they run.
#include <set>

#include "bulkheadd/handlers/methods.hpp"
#include "common/base/text.hpp"

namespace bulkhead::server {
namespace {

using protocol::Fault;

struct RerunOrder {
  api::Rerun::In request;
  Uid user = 0;
  std::string resent_token;    // Scoped, and empty for a first sending.
  std::set<std::string> keys;  // Of the jobs in the request's lists.
};

// A condition of the old job, for which the history has no outcome.
struct OpenCondition {
  Condition condition = Condition::success;
  JobId earlier = 0;
  JobId latest_run = 0;
};

struct RerunPlan {
  Submission submission;
  api::Prerequisites lists;
  std::vector<OpenCondition> open;
  bool had_met_conditions = false;
};

std::vector<JobId>& list_for(Condition condition, api::Prerequisites& lists) {
  if (condition == Condition::success) return lists.after;
  return condition == Condition::any ? lists.after_any : lists.after_failure;
}

std::set<JobId> ids_in(const api::Prerequisites& lists) {
  std::set<JobId> ids(lists.after.begin(), lists.after.end());
  ids.insert(lists.after_any.begin(), lists.after_any.end());
  ids.insert(lists.after_failure.begin(), lists.after_failure.end());
  return ids;
}

std::string describe_condition(JobId job, const OpenCondition& open) {
  return text("job {} may start only if job {} {}", job, open.earlier,
              open.condition == Condition::success ? "succeeds" : "does not succeed");
}

Fault unmet_condition(JobId job, const OpenCondition& open, Outcome outcome) {
  const std::string subject = open.latest_run == open.earlier ? "it" : text("its rerun, job {},", open.latest_run);
  const std::string end = outcome == Outcome::succeeded ? "succeeded" : text("ended as {}", name_of(outcome));
  return protocol::fault(protocol::error::kInvalid, "{}, and {} {}; rerun job {} too, or use --force",
                         describe_condition(job, open), subject, end, open.earlier);
}

// Refuses a condition that is known not to hold, and returns those that the history cannot settle.
Checked<std::vector<OpenCondition>> judge_conditions(store::Store& store, const JobRecord& job, RerunOrder& order) {
  if (job.terms->after.empty()) return {};
  const std::set<JobId> named = ids_in(order.request);
  for (const JobId id : order.request.dry_run ? std::set<JobId>() : named) {
    if (const auto found = store.find(id); found && *found) order.keys.emplace((*found)->record.links->key);
  }
  order.keys.erase("");
  std::vector<OpenCondition> open;
  for (const Condition condition : {Condition::success, Condition::any, Condition::failure}) {
    for (const JobId earlier : job.terms->earlier_jobs(condition)) {
      const auto latest = store.latest_run_of(earlier);
      const auto found = latest ? store.find(*latest) : Failure(latest.error());
      if (!found) return tl::unexpected(unavailable(found.error()));
      if (named.contains(earlier) || named.contains(*latest)) continue;
      const OpenCondition one{condition, earlier, *latest};
      if (!*found) {
        open.push_back(one);
        continue;
      }
      const Outcome outcome = (*found)->result.ending.outcome;
      // The rerun of a job with a key makes no job while another has that key, and the request then names that one.
      const bool is_replaced = order.keys.contains((*found)->record.links->key);
      if (!is_replaced && !job.terms->starts_after(earlier, outcome == Outcome::succeeded))
        return tl::unexpected(unmet_condition(job.id, one, outcome));
    }
  }
  return open;
}

// The old environment is erased, so only the names can be compared.
std::optional<std::string> name_missing_variables(const Words& old_names, const api::Rerun::In& request) {
  constexpr std::array<std::string_view, 4> kSetByEveryShell{"_", "OLDPWD", "PWD", "SHLVL"};
  const Words minimal = bulkhead::minimal_environment("", "");
  std::set<std::string_view> missing;
  for (const std::string_view name : old_names.split()) missing.insert(name);
  for (const std::string_view name : kSetByEveryShell) missing.erase(name);
  for (const std::string_view entry : (request.env.empty() && !request.empty_env ? minimal : request.env).split()) {
    missing.erase(entry.substr(0, entry.find('=')));
  }
  if (missing.empty()) return std::nullopt;
  return text("job {} had variables that its rerun lacks: {}", request.id, printable(join(missing, ", ")));
}

Checked<Submission> resubmission(const JobRecord& record, Program program, api::Rerun::In request) {
  const auto warning = name_missing_variables(program.variable_names, request);
  api::Submit::In again{std::move(static_cast<api::JobRequest&>(request)), {}};
  again.pool = record.pool;
  again.argv = std::move(program.argv);
  again.cwd.data = std::move(program.context.cwd);
  again.timeout = record.terms->timeout;
  again.queue_timeout = record.terms->queue_timeout;
  again.priority = record.terms->priority;
  again.retries = record.terms->retries;
  again.slots = record.terms->claim->slots;
  again.memory = record.terms->claim->memory;
  for (const JobClaim::Use& use : record.terms->claim->uses) again.use.push_back({use.resource, use.count, {}});
  if (!record.links->key.empty()) again.key = record.links->key;
  again.output.data = std::move(program.output_file);
  again.append = program.append_output;
  again.leftovers = program.leftovers;
  again.stdin.data = std::move(request.new_stdin ? request.stdin.data : program.input);  // Release 0.2.0 kept it.
  auto submission = prepare_submit(std::move(again));
  if (!submission) return submission;
  submission->rerun_of = record.id;
  if (warning) submission->warnings.push_back(*warning);
  return submission;
}

Checked<RerunPlan> plan_rerun(store::Store& store, RerunOrder order) {
  api::Rerun::In& request = order.request;
  const auto refuse = [&](const char* name, const char* why) {
    return tl::unexpected(protocol::fault(name, "job {} {}", request.id, why));
  };
  const auto job = store.find(request.id);
  auto launch = store.launch_of(request.id);
  if (!job || !launch) return tl::unexpected(unavailable(job ? launch.error() : job.error()));
  if (!*job) return tl::unexpected(no_such_job(request.id));
  const auto& [record, result] = **job;
  // Not even root may: it would run another user's command with its own rights.
  if (record.user != order.user) return refuse(protocol::error::kNotPermitted, "is another user's");
  if (record.kind != JobKind::submit)
    return refuse(protocol::error::kInvalid, "was not submitted, so its command is not kept");
  if (!*launch) return refuse(protocol::error::kInvalid, "no longer has its command in the history");
  if ((*launch)->had_input && !request.new_stdin) {
    return refuse(protocol::error::kInvalid,
                  "had input on stdin, which was erased when it ended; give it again with `rerun --stdin`");
  }

  const Outcome outcome = result.ending.outcome;
  RerunPlan plan{
      .lists = request,
      .had_met_conditions = result.launches() > 0 || (outcome != Outcome::skipped && outcome != Outcome::cancelled)};
  // A request that was accepted before a restart gets its job, whatever has ended since.
  const bool was_accepted = !order.resent_token.empty() && store.find_token(order.resent_token).value_or(std::nullopt);
  if (!request.force && !was_accepted) {
    auto open = judge_conditions(store, record, order);
    if (!open) return tl::unexpected(std::move(open.error()));
    plan.open = std::move(*open);
  }
  auto submission = resubmission(record, std::move(**launch), std::move(request));
  if (!submission) return tl::unexpected(std::move(submission.error()));
  plan.submission = std::move(*submission);
  return plan;
}

// A job that is not in the history is either unfinished, and then the new job comes after it, or forgotten.
std::optional<Fault> settle_conditions(const lifecycle::JobTable& jobs, RerunPlan& plan) {
  for (const OpenCondition& open : plan.open) {
    const bool has_held =
        open.condition == Condition::any || (plan.had_met_conditions && open.latest_run == open.earlier);
    if (jobs.find(open.latest_run) != nullptr) {
      list_for(open.condition, plan.lists).push_back(open.latest_run);
    } else if (!has_held) {
      return protocol::fault(protocol::error::kInvalid,
                             "{}, and the history no longer says how that ended; use --force to run it anyway",
                             describe_condition(plan.submission.rerun_of, open));
    }
  }
  auto fault = gather_prerequisites(plan.lists);
  static_cast<api::Prerequisites&>(plan.submission) = std::move(plan.lists);
  return fault;
}

}  // namespace

void rerun(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::Rerun::In request) {
  if (const lifecycle::Job* job = services.jobs.find(request.id); job != nullptr && !job->is_finished()) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "job {} has not finished", request.id));
  }
  if (request.after.size() + request.after_any.size() + request.after_failure.size() > api::kMostIds) {
    return call->fail(
        protocol::fault(protocol::error::kLimitExceeded, "a request may name at most {} jobs", api::kMostIds));
  }
  if (!request.new_stdin && !request.stdin.data.empty())
    return call->fail(invalid_parameter({"stdin", "needs 'new_stdin'"}));
  const bool is_dry_run = request.dry_run;
  RerunOrder order{.user = call->caller().identity.uid};
  if (request.token && !request.token_is_new)
    order.resent_token = scoped_token(call->caller(), JobKind::submit, *request.token);
  for (const JobId id : ids_in(request)) {
    if (const lifecycle::Job* job = services.jobs.find(id)) order.keys.emplace(job->record.links->key);
  }
  order.request = std::move(request);
  store.read<Checked<RerunPlan>>(
      [order = std::move(order)](store::Store& opened) mutable {
        return Result<Checked<RerunPlan>>(tl::in_place, plan_rerun(opened, std::move(order)));
      },
      [&services, &store, call, is_dry_run](Result<Checked<RerunPlan>> found) {
        if (!found) return call->fail(unavailable(found.error()));
        Checked<RerunPlan>& plan = *found;
        const std::optional<Fault> fault = plan ? settle_conditions(services.jobs, *plan) : plan.error();
        if (is_dry_run) return call->reply(fault ? api::Rerun::Out{0, {fault->message}} : api::Rerun::Out());
        if (fault) return call->fail(*fault);
        submit(services, store, call, std::move(plan->submission));
      });
}

}  // namespace bulkhead::server
