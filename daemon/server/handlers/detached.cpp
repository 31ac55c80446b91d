#include "server/handlers/detached.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"
#include "server/handlers/lookup.hpp"
#include "server/rpc/router.hpp"
#include "systemd/login.hpp"

namespace bulkhead::server {
namespace {

bool names_a_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

protocol::Fault not_stored(const Error& error) { return unavailable({"the job was not accepted: " + error.message}); }

// The folder and the environment are left out, since they differ between cron and a prompt that mean the same job.
std::uint64_t fingerprint_of(const Words& argv, const api::Submit::In& request) {
  return checksum(text("{} {} {}", checksum(argv.joined), checksum(request.output.data), checksum(request.stdin.data)));
}

bool does_the_same(const JobRecord& twin, const JobSpec& order) {
  const auto limits = [](const Terms& terms) {
    return std::tie(terms.timeout, terms.queue_timeout, terms.priority, terms.retries);
  };
  if (limits(twin.terms) != limits(order.record.terms)) return false;
  if (twin.fingerprint) return twin.fingerprint == order.record.fingerprint;
  return twin.command == shell_words(order.argv, kLongestShownCommand);
}

std::string describe_place(const JobRecord& job) {
  const std::vector<JobId>& after = job.terms.after;
  return text("in pool '{}' after {}", job.pool, after.empty() ? "no job" : shorten(join(after, ", "), 200));
}

api::Submit::Out accepted(JobId id) {
  api::Submit::Out reply{id};
  if (sd::ends_at_logout()) {
    reply.warnings.emplace_back(
        "your own daemon stops when you log out, which cancels its running jobs; `loginctl enable-linger` keeps it "
        "running");
  }
  return reply;
}

}  // namespace

Detached::Detached(Engine& engine)
    : engine_(engine), boot_(checksum(os::read_file("/proc/sys/kernel/random/boot_id").value_or(""))) {}

void Detached::submit(const RpcCallPtr& call, api::Submit::In request) {
  if (const auto fault = check_name("key", request.key)) return call->fail(*fault);
  if (request.stdin.data.size() > api::kLongestCapture) {
    return call->fail(invalid_parameter({"stdin", "may be at most " + format_size(api::kLongestCapture)}));
  }
  if (request.output.data.size() >= PATH_MAX || request.output.data.find('\0') != std::string::npos) {
    return call->fail(invalid_parameter({"output", "must be a path"}));
  }
  if (names_a_descriptor(request.output.data)) {
    return call->fail(invalid_parameter({"output", "must be a file, since the job outlives its caller's descriptors"}));
  }
  auto order = make_order(engine_, call->caller(), JobKind::submit, std::move(static_cast<api::JobRequest&>(request)));
  if (!order) return call->fail(order.error());
  std::ranges::sort(request.after);
  request.after.erase(std::unique(request.after.begin(), request.after.end()), request.after.end());
  order->record.terms.after = std::move(request.after);
  order->record.key = request.key.value_or("");
  if (request.key) order->record.fingerprint = fingerprint_of(order->argv, request);
  order->record.logged = request.output.data.empty();
  const auto submission = std::make_shared<Submission>(
      Submission{call, std::move(*order), std::move(request.output.data), std::move(request.stdin.data)});

  look_up_own(engine_, call, submission->order.record.terms.after, [this, submission](std::vector<JobPtr> after) {
    const JobSpec& wanted = submission->order;
    if (wanted.token.empty() || wanted.sending.is_first) return admit(*submission, after);
    engine_.context().archive.read<std::optional<JobId>>(
        [token = wanted.token](store::Store& store) { return store.find_token(token); },
        [this, submission, after = std::move(after)](Result<std::optional<JobId>> known) {
          if (!known) return submission->call->fail(unavailable(known.error()));
          *known ? submission->call->reply(accepted(**known)) : admit(*submission, after);
        });
  });
}

JobPtr Detached::twin_of(const JobSpec& order) const {
  if (const auto same = uncommitted_.find(order.token); same != uncommitted_.end()) return same->second;
  const auto keyed = order.record.key.empty() ? keys_.end() : keys_.find({order.record.user, order.record.key});
  return keyed == keys_.end() ? nullptr : keyed->second->shared_from_this();
}

void Detached::admit(Submission& submission, const std::vector<JobPtr>& after) {
  const RpcCallPtr& call = submission.call;
  const JobSpec& order = submission.order;
  AsyncStore& archive = engine_.context().archive;
  if (auto fault = check_pool(engine_, call->caller(), order.record)) return call->fail(*fault);
  const JobPtr twin = twin_of(order);
  if (twin && twin->life_if_any && twin->life().stop && engine_.policy().find_job(twin->record.id) != nullptr) {
    // It has been cancelled and will not do the work. The new job must not run beside it, so it waits for the key.
    const policy::WaitId join = engine_.open_join(std::nullopt, [this, again = submission, after]() mutable {
      engine_.context().loop.later([this, again = std::move(again), after]() mutable { admit(again, after); });
    });
    static_cast<void>(engine_.tell().await(join, twin->record.id, false));
    return engine_.tell().seal(join);
  }
  if (twin) return answer_with_twin(submission, twin);
  if (archive.needs_restart()) return call->fail(not_stored({*archive.error()}));

  engine_.settle();  // So that each of `after` is either scheduled or has its result.
  std::vector<JobId> unmet;
  std::vector<JobId> unfinished;
  for (const JobPtr& earlier : after) {
    if (earlier->record.kind == JobKind::call) return call->fail(no_such_job(earlier->record.id));
    if (earlier->result() == nullptr) unfinished.push_back(earlier->record.id);
    if (earlier->result() == nullptr || earlier->result()->ending.outcome != Outcome::succeeded)
      unmet.push_back(earlier->record.id);
  }
  const JobPtr job = order.make_job(order.argv, *this);
  if (auto fault = engine_.admit(job, std::nullopt, unfinished)) return call->fail(*fault);
  adopt(*job);
  store(submission, job, unmet);
  for (const JobPtr& earlier : after) {
    if (earlier->result() == nullptr || earlier->result()->ending.outcome == Outcome::succeeded) continue;
    engine_.tell().cancel(job->record.id, Ending::skipped(earlier->record.id, earlier->result()->ending.outcome),
                          clock_now());
    break;
  }
  engine_.settle();
}

// A job in another pool, or after other jobs, does not do what this caller asks for.
void Detached::answer_with_twin(const Submission& submission, const JobPtr& twin) const {
  const JobRecord& wanted = submission.order.record;
  const JobRecord& found = twin->record;
  const std::string holder = text("job {} has the key {} and has not finished", found.id, in_quotes(found.key));
  if (found.pool != wanted.pool || found.terms.after != wanted.terms.after) {
    return submission.call->fail(protocol::fault(
        protocol::error::kInvalid, "{}, but it runs {}, not {}; wait for it or cancel it, and submit again", holder,
        describe_place(found), describe_place(wanted)));
  }
  api::Submit::Out reply = accepted(found.id);
  if (!does_the_same(found, submission.order)) {
    reply.warnings.push_back(
        text("{}, so nothing was submitted, though its command or options differ: {}", holder, found.command));
  }
  AsyncStore& archive = engine_.context().archive;
  archive.after_writes([&archive, call = submission.call, twin, reply] {
    if (twin->refused) return call->fail(not_stored({archive.error().value_or("")}));
    call->reply(reply);
  });
}

void Detached::store(Submission& submission, const JobPtr& job, std::vector<JobId> after) {
  JobSpec& order = submission.order;
  if (!order.token.empty()) uncommitted_[order.token] = job;
  engine_.context().archive.write(
      AsyncStore::Urgency::now,
      [pending = pending_form(*job, std::nullopt), token = order.token, after = std::move(after),
       launch = StoredLaunch{std::move(order.argv), std::move(order.surroundings), std::move(submission.output_file),
                             std::move(submission.input)}](store::Store& store) {
        return store.insert(pending, token, launch, after);
      },
      [this, job, call = submission.call, token = order.token](const Result<>& stored) {
        uncommitted_.erase(token);
        if (stored) return call->reply(accepted(job->record.id));
        job->refused = true;
        if (engine_.policy().find_job(job->record.id) != nullptr) {
          engine_.tell().cancel(job->record.id, Ending::decided(Outcome::cancelled, "it could not be stored"),
                                clock_now());
        }
        call->fail(not_stored(stored.error()));
      });
}

void Detached::adopt(Job& job) {
  job.sponsor = this;
  if (!job.record.key.empty()) keys_[{job.record.user, job.record.key}] = &job;
}

PendingJob Detached::pending_form(const Job& job, std::optional<std::uint64_t> lineage) const {
  const Life* life = job.life_if_any.get();
  return {job.record,
          life != nullptr ? life->progress : Progress(),
          life != nullptr ? life->started : std::nullopt,
          lineage,
          boot_,
          job.arrived,
          job.earlier_usage()};
}

Instant Detached::arrival_of(const PendingJob& job) const {
  return job.boot == boot_ ? job.arrived : clock_now() - std::max(wall_now() - job.record.submitted, 0us);
}

void Detached::launch(Job& job) {
  const auto stored = std::make_shared<std::optional<StoredLaunch>>();
  engine_.context().archive.write(
      AsyncStore::Urgency::now,
      [stored,
       pending = pending_form(job, engine_.context().keeper.welcome().lineage.id)](store::Store& store) -> Result<> {
        *stored = TRY(store.launch_of(pending.record.id));
        return store.update(pending);
      },
      [this, stored, job = job.shared_from_this()](const Result<>& committed) {
        const JobId id = job->record.id;
        if (job->life().stop) return engine_.tell().drop(id, job->life().stop, clock_now());
        if (!committed) return engine_.tell().unstart(id, clock_now());
        if (!*stored) return engine_.tell().drop(id, std::nullopt, clock_now());  // It came from a store that is gone.
        launch_stored(*job, std::move(**stored));
      });
}

void Detached::launch_stored(Job& job, StoredLaunch stored) {
  const Context& context = engine_.context();
  const unsigned number = job.life().progress.launches();
  const bool logged = job.record.logged;
  engine_.launch(
      job,
      {.argv = std::move(stored.argv),
       .surroundings = std::move(stored.surroundings),
       .stdio = logged ? keeper::Stdio::logged : keeper::Stdio::file,
       .input = Payload(std::move(stored.input)),
       .output_path = logged ? store::output_folder(context.state_dir, job.record.id, number) : stored.output_file,
       .output_limit = context.settings.history.job_output,
       .keep_earlier_output = !logged && number > 1,
       .measure_memory = true},
      {});
}

void Detached::backed_off(Job& job) {
  engine_.context().archive.write(AsyncStore::Urgency::now, [pending = pending_form(job, std::nullopt)](
                                                                store::Store& store) { return store.update(pending); });
}

void Detached::finished(Job& job, const Receipt& /*receipt*/) {
  const auto key = keys_.find({job.record.user, job.record.key});
  if (key != keys_.end() && key->second == &job) keys_.erase(key);
}

}  // namespace bulkhead::server
