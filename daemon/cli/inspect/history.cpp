#include "cli/inspect/history.hpp"

#include <algorithm>
#include <queue>
#include <set>
#include <unordered_map>

namespace bulkhead::client {
namespace {

std::vector<Lane> fill_lanes(std::vector<Span> spans) {
  using Taken = std::pair<WallTime, std::size_t>;
  std::priority_queue<Taken, std::vector<Taken>, std::greater<>> taken;
  std::set<std::size_t> free;
  std::vector<Lane> lanes;
  std::ranges::stable_sort(spans, {}, &Span::from);
  for (const Span& span : spans) {
    for (; !taken.empty() && taken.top().first <= span.from; taken.pop()) free.insert(taken.top().second);
    const std::size_t lane = free.empty() ? lanes.size() : free.extract(free.begin()).value();
    if (lane == lanes.size()) lanes.emplace_back();
    lanes[lane].push_back(span);
    taken.emplace(span.to, lane);
  }
  return lanes;
}

// Of a job that was tried again, only the last attempt is known.
std::optional<Span> last_attempt(const api::Job& job, WallTime now) {
  if (!job.started_at) return std::nullopt;
  const WallTime end = job.finished_at.value_or(now);
  const bool lost = job.outcome == Outcome::lost;
  if (!job.run_seconds)
    return lost ? std::optional(Span{*job.started_at, end, &job, job.batch.value_or(0)}) : std::nullopt;
  const WallTime start = job.attempts > 1 ? end - *job.run_seconds : *job.started_at;
  return Span{start, job.finished_at ? start + *job.run_seconds : now, &job, job.batch.value_or(0)};
}

// For each parent, the times in which it had children unfinished.
std::unordered_map<JobId, Lane> waits_of_parents(const std::vector<api::Job>& jobs, WallTime now) {
  std::unordered_map<JobId, Lane> waits;
  for (const api::Job& child : jobs) {
    if (!child.parent) continue;
    const Span life{child.submitted_at, child.finished_at.value_or(now), nullptr, child.batch.value_or(0)};
    Lane& lane = waits[*child.parent];
    const bool goes_on = !lane.empty() && (life.from <= lane.back().to || (child.batch == lane.back().family));
    if (goes_on) {
      lane.back().to = std::max(lane.back().to, life.to);
    } else {
      lane.push_back(life);
    }
  }
  return waits;
}

}  // namespace

std::map<std::string, PoolHistory> reconstruct(const std::vector<api::Job>& jobs, WallTime now) {
  struct Spans {
    std::vector<Span> active;
    std::vector<Span> lending;
    std::vector<Span> queued;
  };
  std::map<std::string, Spans> pools;
  auto waits = waits_of_parents(jobs, now);
  for (const api::Job& job : jobs) {
    Spans& spans = pools[job.pool];
    spans.queued.push_back({job.submitted_at, job.started_at.value_or(job.finished_at.value_or(now)), &job});
    std::optional<Span> run = last_attempt(job, now);
    if (!run) continue;
    const auto own_waits = waits.extract(job.id);
    for (const Span& wait : own_waits ? own_waits.mapped() : Lane()) {
      const WallTime from = std::clamp(wait.from, run->from, run->to);
      const WallTime to = std::clamp(wait.to, from, run->to);
      spans.active.push_back({run->from, from, &job, run->family});
      spans.lending.push_back({from, to, &job, wait.family});
      run->from = to;
    }
    spans.active.push_back(*run);
  }

  std::map<std::string, PoolHistory> histories;
  for (auto& [name, spans] : pools) {
    histories[name] = {fill_lanes(std::move(spans.active)), fill_lanes(std::move(spans.lending)),
                       std::move(spans.queued)};
  }
  return histories;
}

}  // namespace bulkhead::client
