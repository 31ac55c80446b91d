#include "keeper/jobs.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/file.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kSampledJobs = 16;   // For each compartment.
constexpr Duration kScribePatience = 30s;  // To write what is left in one pipe.

// A job can open /dev/stdout by name only if the pipe is its user's.
void hand_over(int pipe, const Launch& order) {
  const Identity& who = order.surroundings.identity;
  if (who.uid != ::geteuid()) {
    [[maybe_unused]] const int changed = ::fchown(pipe, who.uid, who.gid);
  }
}

}  // namespace

void Jobs::set_sites(isolation::PoolCgroups sites) {
  sites_ = std::move(sites);
  supervisor_.adopt(sites_);
  pumps_.clear();  // Each ends with the last job that uses it.
}

void Jobs::launch(const Launch& order, const os::SharedFds& fds) {
  const auto [entry, is_new] = jobs_.try_emplace(order.id);
  if (!is_new) return;
  Job& job = entry->second = {.ended = {.id = order.id, .started = wall_now(), .note = order.note},
                              .started = clock_now(),
                              .compartment = order.compartment,
                              .tethered = order.tethered};
  if (const auto started = start(job, order, fds); !started) {
    job.ended.ending = Ending::decided(Outcome::not_started, "cannot start: " + started.error().message);
    job.capture.reset();
    wind_up(job);
  }
}

Result<> Jobs::start(Job& job, const Launch& order, const os::SharedFds& fds) {
  const auto site = sites_.find(order.compartment);
  if (site == sites_.end()) return fail("the keeper has no cgroup {}", order.compartment);
  if (order.argv.empty()) return fail("it has no command");
  const std::size_t expected = (order.stdio == Stdio::passed ? 3U : 0U) + (order.cwd_passed ? 1U : 0U);
  if (fds.size() != expected) return fail("the keeper has run out of file descriptors");

  const auto stdio = TRY(open_stdio(job, order, fds, site->second));
  const ProcessSupervisor::Order tree{
      .site = site->second,
      .argv = order.argv,
      .surroundings = order.surroundings,
      .stdio = {stdio[0].get(), stdio[1].get(), stdio[2].get()},
      .folder = order.cwd_passed ? fds.back().get() : -1,
      .output_file = order.stdio == Stdio::file ? order.output_path : "",
      .keep_earlier_output = order.keep_earlier_output,
      .timeout = order.timeout,
      .kill_grace = order.kill_grace,
      .linger = order.linger,
      .measure_memory = order.measure_memory,
  };
  job.tree = TRY(supervisor_.launch(tree, [this, &job](const Ending& ending, const Usage& usage) {
    owners_.erase(*std::exchange(job.tree, std::nullopt));
    job.ended.ending = ending;
    job.ended.usage = usage;
    job.ended.ran = clock_now() - job.started;
    wind_up(job);
  }));
  owners_[*job.tree] = order.id;

  if (job.capture) {
    const CpuSet& cpus = site->second->compartment.limits.cpus;
    std::shared_ptr<OutputReader>& pump = pumps_[cpus.to_string()];
    if (!pump) pump = std::make_shared<OutputReader>(cpus);
    job.pump = pump;
    pump->start(job.capture);
  }
  return {};
}

Result<std::array<os::SharedFd, 3>> Jobs::open_stdio(Job& job, const Launch& order, const os::SharedFds& fds,
                                                     const std::shared_ptr<const isolation::PoolCgroup>& site) {
  if (order.stdio == Stdio::passed) {
    for (const os::SharedFd& pipe : order.tethered ? fds : os::SharedFds()) hand_over(pipe.get(), order);
    return std::array{fds[0], fds[1], fds[2]};
  }
  const os::SharedFd input(TRY(order.input.empty() ? os::open_dev_null() : os::memory_file(order.input)));
  const os::SharedFd output = TRY(order.stdio == Stdio::file ? start_scribe(job, order, site) : open_tap(job, order));
  const os::SharedFd errors = order.stdio == Stdio::captured ? TRY(open_tap(job, order)) : output;
  return std::array{input, output, errors};
}

Result<os::SharedFd> Jobs::open_tap(Job& job, const Launch& order) {
  os::Pipe pipe = TRY(os::make_pipe());
  hand_over(pipe.write_end.get(), order);
  os::set_nonblocking(pipe.read_end.get());
  if (!job.capture) job.capture = std::make_shared<Capture>(Capture{.limit = order.output_limit});
  if (order.stdio == Stdio::logged) job.capture->log.emplace(order.output_path, order.output_limit);
  job.capture->taps.push_back({std::move(pipe.read_end)});
  return os::SharedFd(std::move(pipe.write_end));
}

// The user's file is written by a process of the user's, in the job's pool: with that user's rights and quota. The job
// does not write it itself, because `echo >/dev/stdout` would then erase what came before.
Result<os::SharedFd> Jobs::start_scribe(Job& job, const Launch& order,
                                        const std::shared_ptr<const isolation::PoolCgroup>& site) {
  os::Pipe pipe = TRY(os::make_pipe());
  hand_over(pipe.write_end.get(), order);
  const Words no_command;
  const os::Fd dev_null = TRY(os::open_dev_null());
  const ProcessSupervisor::Order tree{.site = site,
                                      .argv = no_command,
                                      .surroundings = order.surroundings,
                                      .stdio = {pipe.read_end.get(), dev_null.get(), dev_null.get()},
                                      .output_file = order.output_path,
                                      .keep_earlier_output = order.keep_earlier_output};
  job.scribe = TRY(supervisor_.launch(tree, [this, &job](const Ending& ending, const Usage&) {
    job.scribe.reset();
    if (ending.outcome != Outcome::succeeded) {
      job.scribe_failure =
          ending.outcome == Outcome::not_started ? ending.reason : "the writer of its output " + describe(ending);
    }
    if (!job.tree) wind_up(job);
  }));
  return os::SharedFd(std::move(pipe.write_end));
}

// The job's own processes are gone. It has ended once its output is safe, too.
void Jobs::wind_up(Job& job) {
  if (job.scribe) return supervisor_.set_timeout(*job.scribe, kScribePatience);
  if (job.capture) return job.pump->finish(job.capture, loop_, [this, &job] { take_output(job); });

  Ending& ending = job.ended.ending;
  if (job.scribe_failure && ending.reason.empty()) {
    ending = Ending::decided(Outcome::failed, *job.scribe_failure);
  } else if (job.scribe_failure && ending.outcome != Outcome::not_started) {
    job.ended.usage.output_failure = job.scribe_failure;
  }
  stirred_.insert(job.compartment);
  auto node = jobs_.extract(job.ended.id);
  on_end_(std::move(node.mapped().ended), node.mapped().tethered);
}

void Jobs::take_output(Job& job) {
  const std::shared_ptr<Capture> capture = std::move(job.capture);
  Usage& usage = job.ended.usage;
  if (capture->log) {
    usage.output_bytes = capture->log->total();
    usage.output_dropped = capture->log->dropped();
  } else {
    job.ended.stdout = std::move(capture->taps.front().kept);
    job.ended.stderr = std::move(capture->taps.back().kept);
    usage.output_dropped = capture->dropped;
  }
  wind_up(job);
}

void Jobs::signal(JobId id, int signal) {
  if (const auto job = jobs_.find(id); job != jobs_.end() && job->second.tree)
    supervisor_.signal(*job->second.tree, signal);
}

void Jobs::stop(JobId id, const Ending& ending, bool at_once) {
  const auto job = jobs_.find(id);
  if (job != jobs_.end() && job->second.tree) supervisor_.stop(*job->second.tree, ending, at_once);
}

void Jobs::stop_all(const Ending& ending) {
  for (const auto& [id, job] : jobs_) stop(id, ending, false);
}

void Jobs::kill_tethered() {
  for (const auto& [id, job] : jobs_) {
    if (job.tethered) stop(id, Ending::decided(Outcome::cancelled, "its daemon is gone"), true);
  }
}

std::vector<Running> Jobs::untethered() const {
  std::vector<Running> running;
  for (const auto& [id, job] : jobs_) {
    if (!job.tethered) running.push_back({id, job.started, job.ended.note});
  }
  return running;
}

std::optional<JobId> Jobs::job_of(pid_t pid) const {
  const auto tree = pid > 0 ? supervisor_.tree_of(pid) : std::nullopt;
  const auto owner = tree ? owners_.find(*tree) : owners_.end();
  return owner == owners_.end() ? std::nullopt : std::optional(owner->second);
}

std::function<Measured()> Jobs::prepare_measurement(bool all) {
  struct Subject {
    std::shared_ptr<const isolation::PoolCgroup> site;
    Duration reaped_cpu_time;
    std::vector<std::pair<JobSample, std::string>> jobs;
  };

  std::map<std::string_view, std::vector<const Job*>> running;
  for (const auto& [id, job] : jobs_) {
    if (job.tree) running[job.compartment].push_back(&job);
  }
  std::vector<Subject> subjects;
  for (const auto& [name, site] : sites_) {
    if (!all && !running.contains(name) && !stirred_.contains(name)) continue;
    Subject& subject = subjects.emplace_back(Subject{site, supervisor_.reaped_cpu_time(name), {}});
    std::vector<const Job*>& oldest = running[name];
    std::ranges::sort(oldest, {}, &Job::started);
    oldest.resize(site->tracking ? std::min(oldest.size(), kSampledJobs) : 0);
    for (const Job* job : oldest) {
      const isolation::JobCgroup& slot = supervisor_.slot_of(*job->tree);
      subject.jobs.emplace_back(JobSample{job->ended.id, slot.number(), slot.made()}, *slot.path());
    }
  }
  stirred_.clear();

  return [subjects = std::move(subjects)] {
    Measured measured{.taken = clock_now()};
    for (const Subject& subject : subjects) {
      Sample& sample = measured.samples.emplace_back(subject.site->sample(subject.jobs));
      if (!subject.site->tracking) sample.cpu = subject.reaped_cpu_time;
    }
    return measured;
  };
}

}  // namespace bulkhead::keeper
