#include "keeper/jobs.hpp"

#include <algorithm>
#include <csignal>

#include "common/base/overloaded.hpp"
#include "common/os/file.hpp"
#include "keeper/output/log_process.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kSampledJobs = 16;   // For each cgroup.
constexpr Duration kWriterPatience = 30s;  // To write what is left in one pipe.
constexpr Duration kLastWrite = 1s;        // For the same, after a stopped job's grace.
constexpr Duration kCatchUpTime = 1ms;     // For pools that are behind with their starts.

// A start takes the keeper's CPU, which other pools may share. A burst of starts leaves them some of it.
constexpr std::size_t kLongQueue = 32;
constexpr Duration kPauseInALongQueue = 500us;

Ending not_started(const Error& error) {
  return Ending::decided(Outcome::not_started, "cannot start: " + error.message);
}

std::optional<isolation::WordsFile> words_of(const Launch& order, const PassedFds& passed) {
  if (!passed.words) return std::nullopt;
  const WordCounts& counts = *order.enclosures->words;
  return isolation::WordsFile{passed.words, counts.arguments, counts.variables};
}

// Returns whether it is enclosed as a file.
bool take_tap(Capture::Tap& tap, Payload& output, os::SharedFds& files) {
  output = Payload(std::move(tap.kept));
  if (!tap.file) return false;
  files.push_back(os::SharedFd::foreign(std::move(tap.file), nullptr));  // Freeing its memory takes a while.
  return true;
}

}  // namespace

Jobs::Jobs(event::Loop& loop, isolation::Spawner::Parts spawner, isolation::KeeperTag tag, Callbacks callbacks)
    : loop_(loop),
      callbacks_(std::move(callbacks)),
      supervisor_(loop, std::move(spawner), tag,
                  [this](Handle tree, const std::string& remark) {
                    callbacks_.on_linger({owners_.at(tree), remark});
                  }),
      turn_timer_(loop, [this] { start_next(); }) {}

const Stop* Jobs::Job::first_stop() const {
  for (const Command& command : commands) {
    if (const auto* stop = std::get_if<Stop>(&command)) return stop;
  }
  return nullptr;
}

void Jobs::set_pool_cgroups(isolation::PoolCgroups pool_cgroups) {
  supervisor_.adopt(std::move(pool_cgroups));
  readers_.clear();  // Each ends with the last job that uses it.
}

void Jobs::launch(Launch order, const os::SharedFds& fds, RequestId request) {
  const auto [entry, is_new] = jobs_.try_emplace(order.id);
  if (!is_new) return;
  bytes_of_notes_ += order.note.size();
  Job& job = entry->second = {
      .result = {{.id = order.id, .started = wall_now(), .note = std::move(order.note), .slot = order.slot}},
      .request = request,
      .started = clock_now(),
      .cgroup = order.cgroup,
      .tethered = order.tethered};
  auto passed = PassedFds::sort(order, fds);
  if (!passed) return give_up(job, not_started(passed.error()));
  const auto words = words_of(order, *passed);
  if (words ? words->arguments == 0 : order.argv.empty()) return give_up(job, not_started({"it has no command"}));
  job.batch = order.batch;
  job.unstarted = std::make_unique<Unstarted>(Unstarted{std::move(order), std::move(*passed)});
  if (job.is_in_line()) return lines_.add(*job.batch, entry->first);
  turns_.push_back(job.cgroup, entry->first);
  start_soon();
}

// Once all that has come together is known, so that pools take turns among it.
void Jobs::start_soon() {
  if (will_start_next_) return;
  will_start_next_ = true;
  loop_.later([this] {
    will_start_next_ = false;
    start_next();
  });
}

void Jobs::start_next() {
  if (clock_now() < paused_until_) return turn_timer_.set(paused_until_);
  for (std::size_t pools = turns_.lanes(); pools > 0; --pools) {
    const JobId id = turns_.pop();
    const auto found = jobs_.find(id);
    Job* job = found != jobs_.end() && found->second.unstarted && !found->second.is_starting ? &found->second : nullptr;
    if (job != nullptr && supervisor_.is_behind(job->cgroup)) {
      turns_.push_front(job->cgroup, id);
      continue;
    }
    if (job != nullptr && turns_.length_of_next_lane() >= kLongQueue) {
      paused_until_ = clock_now() + kPauseInALongQueue / supervisor_.cpus_of(job->cgroup);
    }
    if (job != nullptr) start(*job);
    if (!turns_.empty()) turn_timer_.set_after(0s);
    return;
  }
  if (!turns_.empty()) turn_timer_.set_no_later_than(clock_now() + kCatchUpTime);
}

void Jobs::start(Job& job) {
  if (job.first_stop() != nullptr) return obey_commands(job);
  if (job.unstarted->order.stdio == Stdio::in_place) {
    if (const auto asked = move_in(job); !asked) give_up(job, not_started(asked.error()));
    return;
  }
  const auto asked = awaits_writer(job) ? start_file_writer(job) : start_process(job);
  if (!asked) return give_up(job, not_started(asked.error()));
  job.is_starting = true;
}

bool Jobs::awaits_writer(const Job& job) const {
  if (job.unstarted->to_writer) return false;
  const Stdio stdio = job.unstarted->order.stdio;
  if (stdio != Stdio::logged) return stdio == Stdio::file;
  const auto pool = supervisor_.pool_cgroups().find(job.cgroup);
  return pool != supervisor_.pool_cgroups().end() && needs_log_process(pool->second->spec.limits);
}

// The user's file is written by a process of the user's, in the job's pool: with that user's rights and quota. The job
// does not write it itself, because `echo >/dev/stdout` would then erase what came before.
Result<> Jobs::start_file_writer(Job& job) {
  const Launch& order = job.unstarted->order;
  os::Pipe pipe = TRY(make_pipe_for(order.context.identity));
  job.unstarted->to_writer = os::SharedFd(std::move(pipe.write_end));
  const bool is_log = order.stdio == Stdio::logged;
  const Words command = is_log ? TRY(log_process_command(order.output_path, order.output_limit)) : Words();
  ExecContext context = is_log ? log_process_context() : order.context;
  context.ignored_signals &= ~(std::uint64_t{1} << (SIGTERM - 1));  // By its deadline it has had its grace.
  const os::SharedFd dev_null(TRY(os::open_dev_null()));
  const isolation::SpawnSpec spawn{.argv = command,
                                   .context = context,
                                   .stdio = {os::SharedFd(std::move(pipe.read_end)), dev_null, dev_null},
                                   .output_file = is_log ? std::string_view() : order.output_path,
                                   .keep_earlier_output = !is_log && order.keep_earlier_output};
  const auto on_success = [this, &job](Handle file_writer) {
    job.file_writer = file_writer;
    turns_.push_front(job.cgroup, job.result.ended.id);
    start_soon();
  };
  return supervisor_.launch({job.cgroup, spawn, std::nullopt, order.kill_grace}, after_fork(job, on_success),
                            on_writer_end(job));
}

Result<> Jobs::start_process(Job& job) {
  const auto& [order, passed, to_writer] = *job.unstarted;
  const Streams streams = TRY(Streams::open(order, passed, to_writer));
  const isolation::SpawnSpec spawn{.argv = order.argv,
                                   .context = order.context,
                                   .stdio = streams.stdio,
                                   .folder = passed.folder,
                                   .output_file = order.stdio == Stdio::file ? order.output_path : std::string_view(),
                                   .keep_earlier_output = order.keep_earlier_output,
                                   .words = words_of(order, passed),
                                   .append_output = order.append_output,
                                   .setuid = order.setuid,
                                   .is_awaited = streams.capture != nullptr};
  job.started = clock_now();
  job.result.ended.started = wall_now();
  const auto on_success = [this, &job, capture = streams.capture](Handle tree) {
    note_start(job, tree);
    if (capture) read_output(job, capture);
  };
  return supervisor_.launch({job.cgroup, spawn, order.timeout, order.kill_grace, order.linger, order.measure_memory},
                            after_fork(job, on_success), on_tree_end(job));
}

Result<> Jobs::move_in(Job& job) {
  const auto& [order, passed, to_writer] = *job.unstarted;
  const isolation::SpawnSpec spawn{.argv = order.argv, .context = order.context, .words = words_of(order, passed)};
  const auto on_start = [this, &job](const Result<Handle>& tree) {
    job.is_starting = false;
    if (!tree) return give_up(job, not_started(tree.error()));
    note_start(job, *tree);
    obey_commands(job);
  };
  TRY(supervisor_.take_in({job.cgroup, spawn, order.timeout, order.kill_grace, order.linger},
                          {passed.socket, passed.pidfd, order.context.identity.uid, order.client.value_or(0)}, on_start,
                          on_tree_end(job)));
  job.is_starting = true;
  job.started = clock_now();
  job.result.ended.started = wall_now();
  return {};
}

void Jobs::note_start(Job& job, Handle tree) {
  if (const auto timeout = job.unstarted->order.timeout) limit_writer(job, job.started + *timeout);
  job.unstarted.reset();
  job.tree = tree;
  owners_[tree] = job.result.ended.id;
}

// A writer may block for good, as on a FIFO that nobody reads. It must not keep the slot of a job that has been
// stopped.
void Jobs::limit_writer(const Job& job, Instant stopped_at) {
  if (!job.file_writer) return;
  const Duration grace = supervisor_.tree(job.tree.value_or(*job.file_writer)).kill_grace;
  supervisor_.end_by(*job.file_writer, stopped_at + grace + kLastWrite);
}

// The supervisor calls it in the midst of other work, so all that may end a job or start one is left to the loop.
ProcessSupervisor::OnStart Jobs::after_fork(Job& job, std::function<void(Handle)> on_success) {
  return [this, &job, on_success = std::move(on_success)](const Result<Handle>& started) {
    if (!started) return loop_.later([this, &job, started] { give_up(job, not_started(started.error())); });
    job.is_starting = false;
    on_success(*started);
    if (!job.commands.empty()) job.commands_due->set_after(0s);
  };
}

void Jobs::give_up(Job& job, const Ending& ending) {
  job.result.ended.ending = ending;
  job.unstarted.reset();
  wind_up(job);
}

void Jobs::read_output(Job& job, std::shared_ptr<Capture> capture) {
  const auto pool_cgroup = supervisor_.pool_cgroups().find(job.cgroup);
  const CpuSet cpus =
      pool_cgroup == supervisor_.pool_cgroups().end() ? CpuSet() : pool_cgroup->second->spec.limits.cpus;
  std::shared_ptr<OutputReader>& reader = readers_[cpus.to_string()];
  if (!reader) reader = std::make_shared<OutputReader>(cpus);
  job.reader = reader;
  job.capture = std::move(capture);
  reader->start(job.capture);
}

void Jobs::enqueue(JobId id, Command command) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  if (job.is_in_line()) return return_line(*job.batch);
  job.commands.push_back(std::move(command));
  if (!job.commands_due) {
    job.commands_due = std::make_unique<Alarm>(supervisor_.agenda_of(job.cgroup), [this, &job] { obey_commands(job); });
  }
  job.commands_due->set_no_later_than(clock_now());
}

void Jobs::obey_commands(Job& job) {
  supervisor_.notice_children();
  if (job.is_starting) return;
  const Stop* stop = job.first_stop();
  if (stop != nullptr) limit_writer(job, clock_now());
  if (job.unstarted) {
    if (stop != nullptr) give_up(job, stop->ending);
    return;
  }
  const std::vector<Command> commands = std::exchange(job.commands, {});
  if (!job.tree) return;
  for (const Command& command : commands) {
    std::visit(Overloaded{[&](const Signal& signal) { supervisor_.signal(*job.tree, signal.signal); },
                          [&](const Stop& one) { supervisor_.stop(*job.tree, one.ending, one.at_once); }},
               command);
  }
}

void Jobs::stop_all(const Ending& ending) {
  return_all_lines();
  for (const auto& [id, job] : jobs_) command(Stop{id, ending});
}

void Jobs::lose_daemon() {
  return_all_lines();
  for (auto& [id, job] : jobs_) {
    job.request = 0;
    if (job.tethered) command(Stop{id, Ending::decided(Outcome::cancelled, "its daemon is gone"), true});
  }
}

ProcessSupervisor::OnEnd Jobs::on_tree_end(Job& job) {
  return [this, &job](const Ending& ending, const Usage& usage) {
    owners_.erase(*job.tree);
    job.tree.reset();
    Ended& ended = job.result.ended;
    ended.ending = ending;
    ended.usage = usage;
    ended.ran = clock_now() - job.started;
    wind_up(job);
  };
}

ProcessSupervisor::OnEnd Jobs::on_writer_end(Job& job) {
  return [this, &job](const Ending& ending, const Usage&) {
    job.file_writer.reset();
    if (ending.outcome == Outcome::timed_out) {
      job.writer_failure = "the rest of its output was dropped, since its file did not take it in time";
    } else if (ending.outcome != Outcome::succeeded) {
      job.writer_failure =
          ending.outcome == Outcome::not_started ? ending.reason : "the writer of its output " + describe(ending);
    }
    if (!job.tree && !job.unstarted) wind_up(job);
  };
}

// The job's own processes are gone. It has ended once its output is safe, too.
void Jobs::wind_up(Job& job) {
  if (job.file_writer) return supervisor_.end_by(*job.file_writer, clock_now() + kWriterPatience);
  if (job.capture) return job.reader->finish(job.capture, loop_, [this, &job] { take_output(job); });

  Ended& ended = job.result.ended;
  if (job.writer_failure && ended.ending.reason.empty()) {
    ended.ending = Ending::decided(Outcome::failed, *job.writer_failure);
  } else if (job.writer_failure && ended.ending.outcome != Outcome::not_started) {
    ended.usage.output_failure = job.writer_failure;
  }
  cgroups_with_ends_.insert(job.cgroup);
  bytes_of_notes_ -= ended.note.size();
  const auto node = jobs_.extract(ended.id);
  const Job* successor = pass_slot_on(job);
  const bool can_wait = successor != nullptr && lines_.length_of(*job.batch) > supervisor_.cpus_of(job.cgroup) + 1;
  callbacks_.on_end({std::move(job.result), job.request, job.tethered, can_wait});
  if (successor == nullptr) return;
  turns_.push_back(successor->cgroup, successor->result.ended.id);
  start_soon();
}

void Jobs::take_output(Job& job) {
  const std::shared_ptr<Capture> capture = std::move(job.capture);
  Ended& ended = job.result.ended;
  if (capture->log) {
    ended.usage.output_bytes = capture->log->total();
    ended.usage.output_dropped = capture->log->dropped();
  } else {
    ended.stdout_enclosed = take_tap(capture->taps.front(), ended.stdout, job.result.files);
    ended.stderr_enclosed = take_tap(capture->taps.back(), ended.stderr, job.result.files);
    ended.usage.output_dropped = capture->dropped;
  }
  wind_up(job);
}

std::vector<Running> Jobs::untethered() const {
  std::vector<Running> running;
  for (const auto& [id, job] : jobs_) {
    if (!job.tethered) running.push_back({id, job.started, job.result.ended.note, job.result.ended.slot});
  }
  return running;
}

std::optional<JobId> Jobs::job_of(pid_t pid) {
  const auto tree = pid > 0 ? supervisor_.tree_of(pid) : std::nullopt;
  const auto owner = tree ? owners_.find(*tree) : owners_.end();
  return owner == owners_.end() ? std::nullopt : std::optional(owner->second);
}

std::function<Measured()> Jobs::prepare_measurement(bool all) {
  struct Subject {
    std::shared_ptr<const isolation::PoolCgroup> pool_cgroup;
    Duration reaped_cpu_time;
    std::vector<std::pair<JobSample, std::string>> jobs;
  };

  std::map<std::string_view, std::vector<const Job*>> running;
  for (const auto& [id, job] : jobs_) {
    if (job.tree) running[job.cgroup].push_back(&job);
  }
  std::vector<Subject> subjects;
  for (const auto& [name, pool_cgroup] : supervisor_.pool_cgroups()) {
    if (!all && !running.contains(name) && !cgroups_with_ends_.contains(name)) continue;
    Subject& subject = subjects.emplace_back(Subject{pool_cgroup, supervisor_.reaped_cpu_time(name), {}});
    std::vector<const Job*> oldest(pool_cgroup->tracking ? std::min(running[name].size(), kSampledJobs) : 0);
    std::ranges::partial_sort_copy(running[name], oldest, {}, &Job::started, &Job::started);
    for (const Job* job : oldest) {
      const isolation::JobCgroup& slot = supervisor_.tree(*job->tree).slot;
      subject.jobs.emplace_back(JobSample{job->result.ended.id, slot.number(), slot.made()}, *slot.path());
    }
  }
  cgroups_with_ends_.clear();

  return [subjects = std::move(subjects)] {
    Measured measured{.taken = clock_now()};
    for (const Subject& subject : subjects) {
      Sample& sample = measured.samples.emplace_back(subject.pool_cgroup->sample(subject.jobs));
      if (!subject.pool_cgroup->tracking) sample.cpu = subject.reaped_cpu_time;
    }
    return measured;
  };
}

bool Jobs::is_settled() const {
  return std::ranges::none_of(jobs_, [](const auto& entry) {
    const Job& job = entry.second;
    return job.unstarted || (job.tree && !job.commands.empty());
  });
}

std::vector<OutputReader::Pause> Jobs::save(saved::Keeper& state) {
  std::set<const OutputReader*> paused;
  std::vector<OutputReader::Pause> pauses;
  state.supervisor = supervisor_.save();
  for (const auto& [id, job] : jobs_) {
    saved::Job& saved = state.jobs.emplace_back(saved::Job{.result = job.result.save(),
                                                           .started = job.started,
                                                           .cgroup = job.cgroup,
                                                           .tethered = job.tethered,
                                                           .writer_failure = job.writer_failure});
    if (job.tree) saved.tree = supervisor_.tree(*job.tree).save();
    if (job.file_writer) saved.file_writer = supervisor_.tree(*job.file_writer).save();
    if (!job.capture) continue;
    const bool is_new = paused.insert(job.reader.get()).second;
    if (is_new) pauses.push_back(job.reader->pause());
    saved.capture = job.capture->save();
  }
  return pauses;
}

void Jobs::restore(const saved::Keeper& state) {
  for (const saved::Job& saved : state.jobs) {
    const JobId id = saved.result.ended.id;
    Job& job = jobs_[id] = {.result = HeldResult::restore(saved.result),
                            .started = saved.started,
                            .cgroup = saved.cgroup,
                            .tethered = saved.tethered,
                            .writer_failure = saved.writer_failure};
    bytes_of_notes_ += job.result.ended.note.size();
    if (saved.file_writer) job.file_writer = supervisor_.restore(*saved.file_writer, job.cgroup, on_writer_end(job));
    if (saved.capture) read_output(job, std::make_shared<Capture>(Capture::restore(*saved.capture)));
    if (saved.tree) {
      job.tree = supervisor_.restore(*saved.tree, job.cgroup, on_tree_end(job));
      owners_[*job.tree] = id;
    } else if (!job.file_writer) {
      wind_up(job);
    }
  }
  supervisor_.restore(state.supervisor);
}

}  // namespace bulkhead::keeper
