#include "keeper.hpp"

namespace bulkhead::simulation {

Keeper::Welcome Keeper::connect(std::function<void(lifecycle::Event)> tell) {
  tell_ = std::move(tell);
  Welcome welcome{.ready = {lineage_, since_}};
  for (const auto& [job, process] : processes_) {
    welcome.kept[job] = {process.launch.note, process.started};
    welcome.begun.push_back({job, process.launch.note.progress.holding.number});
    welcome.ready.running.push_back(job);
  }
  for (const auto& [job, result] : results_) {
    welcome.kept[job] = {result.note, time_.now()};
    welcome.begun.push_back({job, result.note.progress.holding.number});
    welcome.ready.ended.push_back({.job = job, .ending = result.ending, .launch = result.note.progress.launches()});
  }
  return welcome;
}

void Keeper::disconnect() {
  tell_ = nullptr;
  reports_.cut();
  orders_.drain_some();
  in_line_.clear();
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
  if (!is_connected()) return;
  orders_.send([this, launch = std::move(launch)] {
    if (!launch.has_line || launch.note.progress.holding.number != 0) return start(launch);
    in_line_[launch.note.record.id] = launch;
  });
}

void Keeper::recall(JobId job) {
  if (is_connected()) orders_.send([this, job] { give_back(job); });
}

void Keeper::give_back(JobId job) {
  if (in_line_.erase(job) > 0 && is_connected()) reports_.send([this, job] { tell_(lifecycle::NotLaunched{job}); });
}

void Keeper::give_back_line(JobId batch) {
  for (const auto& [job, launch] : std::map(in_line_)) {
    if (launch.note.record.links->batch == batch) give_back(job);
  }
}

void Keeper::stop(JobId job, const Ending& ending) {
  if (!is_connected()) return;
  orders_.send([this, job, ending] {
    if (in_line_.contains(job)) give_back_line(in_line_.at(job).note.record.links->batch);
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
  const bool is_quick = oracle_.work(launch.work).is_quick && !time_.one_in(30);
  processes_[job] = {launch, ++last_serial_, time_.now(), launch.is_tethered || is_quick ? 0 : time_.below(3)};
  later(job, is_quick ? time_.latency() : time_.a_while(), [this](Process& process) { move(process); });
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
  exit(job, process.verdict.value_or(
                Ending::exited(time_.one_in(oracle_.work(process.launch.work).is_quick ? 20 : 3) ? 1 : 0)));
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
  const JobId batch = launch.has_line ? launch.note.record.links->batch : 0;
  if (ending.outcome != Outcome::succeeded) give_back_line(batch);
  const auto next =
      std::ranges::find(in_line_, batch, [](const auto& entry) { return entry.second.note.record.links->batch; });
  const lifecycle::Began began{next != in_line_.end() ? next->first : 0, launch.note.progress.holding.number};
  if (is_connected()) {
    reports_.send([this, job, ending, began] {
      tell_(lifecycle::Exited{job, ending});
      if (began.job != 0) tell_(began);
    });
  }
  if (began.job == 0) return;
  Launch successor = std::move(in_line_.extract(next).mapped());
  successor.note.progress.holding.number = began.slot;
  start(successor);
}

}  // namespace bulkhead::simulation
