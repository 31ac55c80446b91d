// Submit: a job that outlives its caller.
#include "bulkheadd/executors/item_variables.hpp"
#include "bulkheadd/handlers/methods.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/systemd/login.hpp"

namespace bulkhead::server {
namespace {

bool names_a_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

// The folder and the environment are left out, since they differ between cron and a prompt that mean the same job.
std::uint64_t fingerprint_of(const api::Submit::In& request) {
  return checksum(
      text("{} {} {}", checksum(request.argv.joined), checksum(request.output.data), checksum(request.stdin.data)));
}

bool does_the_same(const JobRecord& twin, const JobRecord& wanted) {
  const auto limits = [](const Terms& terms) {
    return std::tie(terms.timeout, terms.queue_timeout, terms.priority, terms.retries, terms.claim);
  };
  if (limits(*twin.terms) != limits(*wanted.terms)) return false;
  const std::uint64_t fingerprint = twin.links->fingerprint;
  return fingerprint != 0 ? fingerprint == wanted.links->fingerprint : twin.command == wanted.command;
}

bool has_the_same_place(const JobRecord& twin, const JobRecord& wanted) {
  const auto place = [](const JobRecord& job) {
    return std::tie(job.pool, job.terms->after, job.terms->after_any, job.terms->after_failure);
  };
  return place(twin) == place(wanted);
}

std::string describe_place(const JobRecord& job) {
  const std::vector<JobId>& after = job.terms->after;
  return text("in pool '{}' after {}", job.pool, after.empty() ? "no job" : shorten(join(after, ", "), 200));
}

struct DetachedSpec : JobSpec {
  std::vector<std::string> warnings;
};

class Submit : public Requester {
 public:
  Submit(const JobServices& services, RpcCallPtr call, DetachedSpec spec)
      : Requester(services, std::move(call)), spec_(std::move(spec)) {}

 private:
  void begin() override {
    const policy::Pools& pools = services_.rules.pools;
    const bool knows_pool = spec_.names_pool || pools.size() == 1;
    if (knows_pool && !sets_an_item_variable(spec_.program->context.env, pools)) return offer();
    services_.parents.find(call_, while_open([this](std::optional<JobId> parent) {
                             if (const lifecycle::Job* job = parent ? services_.jobs.find(*parent) : nullptr)
                               come_from(*job);
                             offer();
                           }));
  }

  void come_from(const lifecycle::Job& parent) {
    if (!spec_.names_pool) spec_.record.pool = parent.record.pool;
    // The caller may have passed on only some of its variables, and not their list.
    if (parent.is_started()) ItemVariables(parent).empty_in(spec_.program->context.env);
  }

  void offer() {
    std::vector<std::string> tokens;
    if (!spec_.token.empty() && !spec_.sending.is_first) tokens.push_back(spec_.token);
    find_own(spec_.record.terms->after, std::move(tokens), [this](const lifecycle::History& history) {
      const bool is_known = history.tokens.contains(spec_.token);
      if (const auto fault = is_known ? std::nullopt : services_.rules.check_spawn(caller(), spec_.record))
        return fail(*fault);
      tell(lifecycle::Offer{id(), spec_.record, spec_.token, std::nullopt, &history, spec_.program});
    });
  }

  void on(const lifecycle::Accepted& accepted) override {
    api::Submit::Out reply{accepted.job};
    if (!accepted.twin) reply.warnings = spec_.warnings;
    if (sd::ends_at_logout()) {
      reply.warnings.emplace_back(
          "your own daemon stops when you log out, which cancels its running jobs; `loginctl enable-linger` keeps it "
          "running");
    }
    if (accepted.twin) return answer_with_twin(*accepted.twin, std::move(reply));
    call_->reply(reply);
  }

  // A job in another pool, or after other jobs, does not do what this caller asks for.
  void answer_with_twin(const JobRecord& twin, api::Submit::Out reply) {
    const JobRecord& wanted = spec_.record;
    const std::string holder = text("job {} has the key {} and has not finished", twin.id, in_quotes(twin.links->key));
    if (!has_the_same_place(twin, wanted)) {
      return fail(protocol::fault(protocol::error::kInvalid,
                                  "{}, but it runs {}, not {}; wait for it or cancel it, and submit again", holder,
                                  describe_place(twin), describe_place(wanted)));
    }
    if (!does_the_same(twin, wanted)) {
      reply.warnings.push_back(
          text("{}, so nothing was submitted, though its command or options differ: {}", holder, twin.command));
    }
    call_->reply(reply);
  }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal && std::holds_alternative<lifecycle::OfferAgain>(*release.refusal)) {
      start<Submit>(services_, call_, std::move(spec_));
    } else if (release.refusal) {
      call_->fail(fault_for(*release.refusal));
    }
    close();
  }

  DetachedSpec spec_;
};

}  // namespace

std::optional<protocol::Fault> gather_prerequisites(api::Prerequisites& lists) {
  for (std::vector<JobId>* ids : {&lists.after, &lists.after_any, &lists.after_failure}) {
    std::ranges::sort(*ids);
    ids->erase(std::unique(ids->begin(), ids->end()), ids->end());
    if (ids != &lists.after) lists.after.insert(lists.after.end(), ids->begin(), ids->end());
  }
  std::vector<JobId> all = lists.after;
  std::ranges::sort(all);
  const auto twice = std::ranges::adjacent_find(all);
  if (twice == all.end()) return std::nullopt;
  return protocol::fault(protocol::error::kInvalid, "job {} is named under two conditions; keep one", *twice);
}

Checked<Submission> prepare_submit(api::Submit::In request) {
  const auto bad = [](const char* name, std::string problem) {
    return tl::unexpected(invalid_parameter({name, std::move(problem)}));
  };
  const std::string& output = request.output.data;
  if (auto fault = check_name("key", request.key)) return tl::unexpected(std::move(*fault));
  if (auto fault = check_name("watchdog", request.watchdog)) return tl::unexpected(std::move(*fault));
  if (request.stdin.data.size() > api::kLongestCapture)
    return bad("stdin", "may be at most " + format_size(api::kLongestCapture));
  if (output.size() >= PATH_MAX || output.find('\0') != std::string::npos) return bad("output", "must be a path");
  if (names_a_descriptor(output))
    return bad("output", "must be a file, since the job outlives its caller's descriptors");
  if (auto fault = prepare_request(request)) return tl::unexpected(std::move(*fault));
  empty_listed_item_variables(request.env);
  if (request.append && output.empty()) return bad("append", "needs 'output'");
  if (auto fault = gather_prerequisites(request)) return tl::unexpected(std::move(*fault));
  const std::uint64_t fingerprint = request.key ? fingerprint_of(request) : 0;
  return Submission{{std::move(request)}, fingerprint};
}

void submit(const JobServices& services, const AsyncStore& store, const RpcCallPtr& call, Submission request) {
  const Caller& caller = call->caller();
  if (store.needs_restart()) return call->fail(fault_for(lifecycle::NotStored{*store.error()}));
  if (!request.after.empty() &&
      caller.account->bytes + services.jobs.bytes_of(caller.identity.uid) > Budget::kBytesForEachUser) {
    return call->fail(over_budget());
  }
  auto spec = services.rules.make_spec(caller, JobKind::submit, std::move(static_cast<api::JobRequest&>(request)));
  if (!spec) return call->fail(spec.error());
  Terms& terms = spec->record.terms.edit();
  terms.after = std::move(request.after);
  terms.after_any = static_cast<std::uint16_t>(request.after_any.size());
  terms.after_failure = static_cast<std::uint16_t>(request.after_failure.size());
  spec->record.links = Links{.key = request.key.value_or(""), .fingerprint = request.fingerprint};
  spec->record.logged = request.output.data.empty();
  spec->program->output_file = std::move(request.output.data);
  spec->program->append_output = request.append;
  spec->program->watchdog = request.watchdog.value_or("");
  spec->program->input = std::move(request.stdin.data);
  spec->program->rerun_of = request.rerun_of;
  start<Submit>(services, call, DetachedSpec{std::move(*spec), std::move(request.warnings)});
}

}  // namespace bulkhead::server
