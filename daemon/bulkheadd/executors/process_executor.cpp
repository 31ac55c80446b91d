#include "bulkheadd/executors/process_executor.hpp"

#include "bulkheadd/executors/item_variables.hpp"
#include "bulkheadd/store/note.hpp"
#include "bulkheadd/store/store.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/protocol/api.hpp"
#include "core/lifecycle/saved_forms.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kLongestVariable = 100'000;  // The kernel takes 128 KiB for one.

// The part of a launch that grows with its command line.
struct Draft {
  keeper::Launch launch;  // Its environment has only our own variables, and its arguments are a fallback's, if any.
  std::shared_ptr<const Program> program;
  std::optional<Command::Item> item;
  ItemVariables item_variables;

  [[nodiscard]] std::size_t cost() const {
    const std::size_t arguments = item ? item->command->cost_of(item->word.view()) : program->argv.joined.size();
    return arguments + program->context.env.joined.size();
  }
};

Result<keeper::Launch> complete(Draft draft) {
  keeper::Launch& launch = draft.launch;
  const auto& item = draft.item;
  if (item) TRY(item->command->check(item->word.view()));
  Words argv = item ? item->command->fill({item->word.view(), item->number, item->slot}, kLongestCommandLine)
                    : draft.program->argv;
  if (argv.joined.size() > kLongestCommandLine) {
    return fail("with this item, its arguments are longer than the {} that the kernel takes",
                format_size(kLongestCommandLine));
  }
  Words own_variables = std::move(launch.context.env);
  draft.item_variables.add_to(own_variables, draft.program->context.env);
  launch.context = draft.program->context;
  launch.context.env = with_variables(launch.context.env, own_variables);
  if (launch.argv.empty()) {
    launch.argv = std::move(argv);
  } else {
    launch.context.env.add("BULKHEAD_FALLBACK_COMMAND=" + shell_words(argv, kLongestVariable));
  }
  return std::move(launch);
}

void tell_slots(Words& env, const lifecycle::Job& job) {
  if (job.progress->in_fallback) return;
  const Holding& holding = job.progress->holding;
  if (job.phase != policy::Phase::ahead) env.add(text("BULKHEAD_SLOT={}", holding.number));
  env.add(text("BULKHEAD_SLOTS={}", holding.slots));
}

void become_fallback(keeper::Launch& launch, const PoolSpec& pool, const Ending& cause) {
  launch.context.env.add(text("BULKHEAD_FALLBACK_REASON={}", name_of(cause.outcome)));
  launch.context.env.add("BULKHEAD_FALLBACK_DETAIL=" + describe(cause));
  launch.argv = pool.fallback->command;
  launch.cgroup = cgroup_of_fallback(pool.name);
}

lifecycle::Exited as_event(keeper::Ended ended) {
  const bool is_cut = ended.usage.output_dropped > 0;
  return {ended.id,
          std::move(ended.ending),
          std::move(ended.usage),
          ended.started,
          ended.ran,
          {std::move(ended.stdout), std::move(ended.stderr), is_cut}};
}

}  // namespace

std::map<JobId, lifecycle::KeptJob> kept_jobs(const keeper::Welcome& welcome) {
  std::map<JobId, lifecycle::KeptJob> kept;
  const auto add = [&](JobId id, const std::string& note, Instant since) {
    if (auto unpacked = store::unpack_note(note)) kept[id] = {std::move(*unpacked), since};
  };
  for (const keeper::Running& running : welcome.running) {
    add(running.id, running.note, running.started);
    if (running.slot && kept.contains(running.id)) kept[running.id].note.progress.holding.number = *running.slot;
  }
  for (const keeper::Ended& ended : welcome.ended) add(ended.id, ended.note, clock_now());
  return kept;
}

void ProcessExecutor::launch(const lifecycle::Launch& effect, const PoolSpec& pool, Command command) {
  const lifecycle::Job& job = *effect.job;
  const JobId id = job.id();
  const unsigned number = job.progress->launches();
  const bool is_logged = command.stdio == keeper::Stdio::logged;
  const bool waits_for_leftovers = command.program->leftovers.value_or(pool.leftovers) == LeftoverRule::wait;
  const bool has_run_before = number > 1 || command.program->rerun_of != 0;
  keeper::Launch launch{
      .id = id,
      .cgroup = cgroup_of_pool(pool.name),
      .context = {.env = {"BULKHEAD_SOCKET=" + places_.socket, "BULKHEAD_POOL=" + pool.name,
                          text("BULKHEAD_JOB_ID={}", id)}},
      .timeout = effect.timeout,
      .kill_grace = pool.kill_grace,
      .linger = waits_for_leftovers ? std::optional(pool.linger) : std::nullopt,
      .stdio = command.stdio,
      .cwd_passed = static_cast<bool>(command.folder),
      .input = command.input_bytes.empty() ? Payload(command.program->input, command.program) : command.input_bytes,
      .output_path = is_logged ? store::output_folder(places_.state_dir, id, number) : command.program->output_file,
      .output_limit = job.is_detached ? history_.job_output : api::kLongestCapture,
      .keep_earlier_output = command.stdio == keeper::Stdio::file && has_run_before && !command.program->append_output,
      .measure_memory = job.is_detached,
      .tethered = job.is_call_or_lease(),
      .note = job.is_call_or_lease() ? "" : store::pack_note(note_on(job)),
      .client = command.client,
      .append_output = command.program->append_output,
      .setuid = (pool.setuid || command.keeps_setuid) && command.program->context.may_gain_privileges,
      .watchdog = command.program->watchdog,
  };
  tell_slots(launch.context.env, job);
  if (job.may_go_ahead && !job.progress->in_fallback) {
    launch.batch = job.record.links->batch;
    if (job.phase != policy::Phase::ahead) launch.slot = job.progress->holding.number;
  }
  if (job.progress->in_fallback) become_fallback(launch, pool, *job.progress->previous);
  if (command.folder) command.fds.push_back(std::move(command.folder));
  if (command.input_pipe) {
    launch.enclosures = {.input = true};
    command.fds.push_back(std::move(command.input_pipe));
  }

  Draft draft{std::move(launch), std::move(command.program), std::move(command.item), ItemVariables(job)};
  Preparation preparation{++last_serial_, std::move(command.fds)};
  if (draft.cost() <= kMostBytesOnALoop) return send_prepared(id, complete(std::move(draft)), std::move(preparation));
  preparing_[id] = std::move(preparation);
  loop_.offload(
      thread_, pool.name, [draft = std::move(draft)]() mutable { return complete(std::move(draft)); },
      [this, id, serial = last_serial_](Result<keeper::Launch> completed) {
        const auto entry = preparing_.find(id);
        if (entry == preparing_.end() || entry->second.serial != serial) return;
        send_prepared(id, std::move(completed), std::move(preparing_.extract(entry).mapped()));
      });
}

void ProcessExecutor::send_prepared(JobId job, Result<keeper::Launch> launch, Preparation preparation) {
  if (!launch)
    return inbox_.tell(lifecycle::Declined{job, Ending::decided(Outcome::not_started, launch.error().message)});
  keeper_.send(std::move(*launch), std::move(preparation.fds));
  for (keeper::KeeperRequest& request : preparation.behind) keeper_.send(std::move(request));
}

void ProcessExecutor::send(JobId job, keeper::KeeperRequest request) {
  const auto entry = preparing_.find(job);
  if (entry == preparing_.end()) return keeper_.send(std::move(request));
  entry->second.behind.push_back(std::move(request));
}

void ProcessExecutor::take_result(keeper::Ended ended) {
  const lifecycle::Began successor{ended.successor.value_or(0), ended.slot.value_or(0)};
  inbox_.tell(as_event(std::move(ended)));
  if (successor.job != 0) inbox_.tell(successor);
}

void ProcessExecutor::go_on(bool takes_launches) {
  preparing_.clear();  // They were meant for the last keeper, and the lifecycle learns now that it never had them.
  keeper::Welcome welcome = keeper_.go_on();
  lifecycle::KeeperReady ready{welcome.lineage.id, welcome.lineage.since, {}, {}, takes_launches};
  for (const keeper::Running& running : welcome.running) {
    if (running.slot) inbox_.tell(lifecycle::Began{running.id, *running.slot});
    ready.running.push_back(running.id);
  }
  for (keeper::Ended& ended : welcome.ended) {
    if (ended.slot) inbox_.tell(lifecycle::Began{ended.id, *ended.slot});
    const auto note = store::unpack_note(ended.note);
    ready.ended.push_back(as_event(std::move(ended)));
    ready.ended.back().launch = note ? note->progress.launches() : 0;
  }
  inbox_.tell(std::move(ready));
}

}  // namespace bulkhead::server
