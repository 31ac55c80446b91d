#include "keeper.hpp"

namespace bulkhead::simulation {

Keeper::Welcome Keeper::connect(std::function<void(lifecycle::Exited)> on_exit) {
  on_exit_ = std::move(on_exit);
  Welcome welcome{.ready = {lineage_, since_}};
  for (const auto& [job, process] : processes_) {
    welcome.kept[job] = {process.launch.note, process.started};
    welcome.ready.running.push_back(job);
  }
  for (const auto& [job, result] : results_) {
    welcome.kept[job] = {result.note, time_.now()};
    welcome.ready.ended.push_back({.job = job, .ending = result.ending, .launch = result.note.progress.launches()});
  }
  return welcome;
}

void Keeper::disconnect() {
  on_exit_ = nullptr;
  reports_.cut();
  orders_.drain_some();
  for (const auto& [job, process] : std::map(processes_)) {
    if (process.launch.is_tethered) exit(job, Ending::lost("its daemon is gone"));
  }
}

void Keeper::crash() {
  disconnect();
  while (!processes_.empty()) exit(processes_.begin()->first, Ending::lost("its keeper is gone"));
  results_.clear();
  ++lineage_;
  since_ = time_.wall();
  oracle_.keeper_died();
}

void Keeper::stop_in_good_order() {
  disconnect();
  oracle_.all_may_be_cancelled();
  while (!processes_.empty()) exit(processes_.begin()->first, Ending::cancelled("the keeper stops"));
}

void Keeper::launch(Launch launch) {
  if (is_connected()) orders_.send([this, launch = std::move(launch)] { start(launch); });
}

void Keeper::stop(JobId job, const Ending& ending) {
  if (!is_connected()) return;
  orders_.send([this, job, ending] {
    if (runs(job)) condemn(processes_.at(job), ending);
  });
}

void Keeper::acknowledge(JobId job) {
  if (is_connected()) orders_.send([this, job] { results_.erase(job); });
}

void Keeper::start(const Launch& launch) {
  const JobId job = launch.note.record.id;
  oracle_.started(launch.work, launch.note.progress.in_fallback, launch.note.progress.holding);
  results_.erase(job);
  processes_[job] = {launch, ++last_serial_, time_.now(), launch.is_tethered ? 0 : time_.below(3)};
  later(job, time_.a_while(), [this](Process& process) { move(process); });
  if (!launch.timeout) return;
  later(job, *launch.timeout,
        [this](Process& process) { condemn(process, Ending::decided(Outcome::timed_out, "timed out")); });
}

void Keeper::later(JobId job, Duration delay, std::function<void(Process&)> act) {
  time_.after(delay, [this, job, serial = processes_.at(job).serial, act = std::move(act)] {
    if (runs(job) && processes_.at(job).serial == serial) act(processes_.at(job));
  });
}

// It has computed for a while. Now it waits for other jobs, or exits.
void Keeper::move(Process& process) {
  const JobId job = process.launch.note.record.id;
  if (process.moves > 0 && !process.verdict && hooks_.make_requests(job, process.launch.work)) {
    --process.moves;
    return oracle_.waits(process.launch.work);
  }
  exit(job, process.verdict.value_or(Ending::exited(time_.one_in(3) ? 1 : 0)));
}

void Keeper::go_on(JobId job, bool has_slot) {
  if (!runs(job)) return;
  if (has_slot) oracle_.goes_on(processes_.at(job).launch.work);
  if (!has_slot) processes_.at(job).moves = 0;  // The next reply would not show that it has one.
  later(job, time_.a_while(), [this](Process& process) { move(process); });
}

void Keeper::condemn(Process& process, const Ending& ending) {
  if (process.verdict) return;
  process.verdict = ending;
  const JobId job = process.launch.note.record.id;
  later(job, time_.a_while(), [this, job](Process& condemned) { exit(job, *condemned.verdict); });
}

void Keeper::exit(JobId job, Ending ending) {
  const Launch launch = std::move(processes_.extract(job).mapped().launch);
  oracle_.ended(launch.work, ending);
  if (!launch.is_tethered) results_[job] = {launch.note, ending};
  hooks_.on_exit(job);
  if (is_connected()) reports_.send([this, job, ending] { on_exit_({job, ending}); });
}

}  // namespace bulkhead::simulation
