// Rerun: a Submit whose command comes from the store.
//
// A job and its reruns are runs of one job, and the latest run counts. The new job keeps the conditions of the old one,
// and a job that has to succeed passes its own conditions on. So with tests, build and deploy in a chain, the deploy is
// refused while the latest tests have failed, and waits for them while they run.
#include <deque>
#include <map>
#include <set>

#include "bulkheadd/handlers/methods.hpp"
#include "common/base/text.hpp"

namespace bulkhead::server {
namespace {

using protocol::Fault;

constexpr std::array kConditions{Condition::success, Condition::any, Condition::failure};

struct RerunOrder {
  api::Rerun::In request;  // With `together` sorted.
  Uid user = 0;
  std::string resent_token;           // Scoped, and empty for a first sending.
  std::map<JobId, Terms> unfinished;  // Of the earlier jobs that the history does not have yet.
};

struct Requirement {
  Condition condition = Condition::success;
  JobId earlier = 0;
  bool is_direct = true;  // Otherwise it is a condition of an earlier job.
  JobId latest_run = 0;
};

struct RerunPlan {
  Submission submission;
  JobId first_run = 0;
  api::Prerequisites lists;       // Of the new job.
  api::Prerequisites together;    // The first runs of the jobs that are rerun with it, and that it comes after.
  std::vector<Requirement> open;  // The history has no outcome for these.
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

std::string describe_condition(JobId job, const Requirement& need) {
  return text("job {} may start only if job {} {}", job, need.earlier,
              need.condition == Condition::success ? "succeeds" : "does not succeed");
}

Fault unmet_condition(JobId job, const Requirement& need, Outcome outcome) {
  const std::string subject = need.latest_run == need.earlier ? "it" : text("its rerun, job {},", need.latest_run);
  const std::string end = outcome == Outcome::succeeded ? "succeeded" : text("ended as {}", name_of(outcome));
  return protocol::fault(protocol::error::kInvalid, "{}, and {} {}; rerun job {} too, or use --force",
                         describe_condition(job, need), subject, end, need.earlier);
}

bool holds(Condition condition, Outcome outcome) {
  return condition == Condition::any || (condition == Condition::success) == (outcome == Outcome::succeeded);
}

void add_requirements(const Terms& terms, bool is_direct, std::deque<Requirement>& needs) {
  for (const Condition condition : kConditions) {
    for (const JobId earlier : terms.earlier_jobs(condition)) needs.push_back({condition, earlier, is_direct});
  }
}

// Goes through the job's conditions, nearest first, and enters each in the plan. Returns the first that does not hold.
Result<std::optional<Fault>> judge_conditions(store::Store& store, const JobRecord& job, const RerunOrder& order,
                                              bool is_forced, RerunPlan& plan) {
  const std::vector<JobId>& together = order.request.together;
  if (is_forced && together.empty()) return std::nullopt;
  const std::set<JobId> given = ids_in(order.request);
  std::set<std::pair<JobId, Condition>> seen;
  std::deque<Requirement> needs;
  for (add_requirements(*job.terms, true, needs); !needs.empty(); needs.pop_front()) {
    Requirement& need = needs.front();
    const JobId first_run = TRY(store.first_run_of(need.earlier));
    if (!seen.emplace(first_run, need.condition).second) continue;
    if (seen.size() > api::kMostIds) {
      if (is_forced) break;
      return protocol::fault(protocol::error::kLimitExceeded,
                             "job {} comes after more than {} jobs; use --force to run it without checking them",
                             job.id, api::kMostIds);
    }
    if (std::ranges::binary_search(together, first_run)) {
      list_for(need.condition, plan.together).push_back(first_run);
      continue;
    }
    need.latest_run = TRY(store.latest_run_of(need.earlier));
    if (given.contains(need.latest_run)) continue;
    const auto found = TRY(store.find(need.latest_run));
    if (need.condition == Condition::success && found) {
      add_requirements(*found->record.terms, false, needs);
    } else if (need.condition == Condition::success && order.unfinished.contains(need.latest_run)) {
      add_requirements(order.unfinished.at(need.latest_run), false, needs);
    }
    if (!found) {
      plan.open.push_back(need);
    } else if (!is_forced && !holds(need.condition, found->result.ending.outcome)) {
      return unmet_condition(job.id, need, found->result.ending.outcome);
    } else if (!is_forced && need.is_direct) {
      list_for(need.condition, plan.lists).push_back(need.latest_run);  // A rerun of the new job must check it again.
    }
  }
  return std::nullopt;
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

Checked<RerunPlan> plan_rerun(store::Store& store, const RerunOrder& order) {
  const api::Rerun::In& request = order.request;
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
  const auto first_run = store.first_run_of(record.id);
  if (!first_run) return tl::unexpected(unavailable(first_run.error()));
  RerunPlan plan{
      .first_run = *first_run,
      .lists = request,
      .had_met_conditions = result.launches() > 0 || (outcome != Outcome::skipped && outcome != Outcome::cancelled)};
  // A request that was accepted before a restart gets its job, whatever has ended since.
  const bool was_accepted = !order.resent_token.empty() && store.find_token(order.resent_token).value_or(std::nullopt);
  const auto fault = judge_conditions(store, record, order, request.force || was_accepted, plan);
  if (!fault || *fault) return tl::unexpected(fault ? **fault : unavailable(fault.error()));
  if (was_accepted) plan.open.clear();
  auto submission = resubmission(record, std::move(**launch), request);
  if (!submission) return tl::unexpected(std::move(submission.error()));
  plan.submission = std::move(*submission);
  return plan;
}

// Adds the unfinished jobs whose conditions the plan has yet to follow, and returns whether there were any.
bool add_unfinished(const lifecycle::JobTable& jobs, const RerunPlan& plan, RerunOrder& order) {
  const std::size_t known = order.unfinished.size();
  std::deque<Requirement> needs;
  for (const Requirement& open : plan.open) needs.push_back({open.condition, open.latest_run});
  for (; !needs.empty() && order.unfinished.size() <= api::kMostIds; needs.pop_front()) {
    const lifecycle::Job* job = jobs.find(needs.front().earlier);
    if (job == nullptr || needs.front().condition != Condition::success || job->record.terms->after.empty()) continue;
    if (order.unfinished.emplace(job->id(), *job->record.terms).second)
      add_requirements(*job->record.terms, false, needs);
  }
  return order.unfinished.size() > known;
}

// A job that is not in the history is either unfinished, and then the new job comes after it, or forgotten.
std::optional<Fault> settle_conditions(const lifecycle::JobTable& jobs, RerunPlan& plan) {
  for (const Requirement& open : plan.open) {
    const bool was_met = (plan.had_met_conditions || !open.is_direct) && open.latest_run == open.earlier;
    if (jobs.find(open.latest_run) != nullptr) {
      list_for(open.condition, plan.lists).push_back(open.latest_run);
    } else if (open.condition != Condition::any && !was_met) {
      return protocol::fault(protocol::error::kInvalid,
                             "{}, and the history no longer says how that ended; use --force to run it anyway",
                             describe_condition(plan.submission.rerun_of, open));
    }
  }
  // Two ways may lead to one job, and the stricter condition then covers the other.
  const std::set<JobId> strict = ids_in({.after = plan.lists.after, .after_failure = plan.lists.after_failure});
  std::erase_if(plan.lists.after_any, [&](JobId id) { return strict.contains(id); });
  auto fault = gather_prerequisites(plan.lists);
  static_cast<api::Prerequisites&>(plan.submission) = std::move(plan.lists);
  return fault;
}

void plan_and_submit(const JobServices& services, AsyncStore& store, const RpcCallPtr& call,
                     const std::shared_ptr<RerunOrder>& order) {
  store.read<Checked<RerunPlan>>(
      [order](store::Store& opened) { return Result<Checked<RerunPlan>>(tl::in_place, plan_rerun(opened, *order)); },
      [&services, &store, call, order](Result<Checked<RerunPlan>> found) {
        if (!found) return call->fail(unavailable(found.error()));
        Checked<RerunPlan>& plan = *found;
        if (plan && add_unfinished(services.jobs, *plan, *order)) return plan_and_submit(services, store, call, order);
        if (plan && order->request.force) plan->open.clear();
        const std::optional<Fault> fault = plan ? settle_conditions(services.jobs, *plan) : plan.error();
        if (order->request.dry_run) {
          return call->reply(fault ? api::Rerun::Out{{0, {fault->message}}}
                                   : api::Rerun::Out{{plan->first_run}, std::move(plan->together)});
        }
        if (fault) return call->fail(*fault);
        submit(services, store, call, std::move(plan->submission));
      });
}

}  // namespace

void rerun(const JobServices& services, AsyncStore& store, const RpcCallPtr& call, api::Rerun::In request) {
  if (const lifecycle::Job* job = services.jobs.find(request.id); job != nullptr && !job->is_finished()) {
    return call->fail(protocol::fault(protocol::error::kInvalid, "job {} has not finished", request.id));
  }
  if (request.after.size() + request.after_any.size() + request.after_failure.size() > api::kMostIds ||
      request.together.size() > api::kMostIds) {
    return call->fail(
        protocol::fault(protocol::error::kLimitExceeded, "a request may name at most {} jobs", api::kMostIds));
  }
  if (!request.new_stdin && !request.stdin.data.empty())
    return call->fail(invalid_parameter({"stdin", "needs 'new_stdin'"}));
  RerunOrder order{.user = call->caller().identity.uid};
  if (request.token && !request.token_is_new)
    order.resent_token = scoped_token(call->caller(), JobKind::submit, *request.token);
  std::ranges::sort(request.together);
  order.request = std::move(request);
  plan_and_submit(services, store, call, std::make_shared<RerunOrder>(std::move(order)));
}

}  // namespace bulkhead::server
