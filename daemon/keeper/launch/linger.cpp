#include "keeper/launch/linger.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::keeper {
namespace {

constexpr int kIdleCpuShare = 20;  // One part in this many is 5%.
constexpr Duration kShortestPause = 50ms;
constexpr Duration kShortestLinger = 2 * kShortestPause;  // It takes that long to tell whether they work.
constexpr std::uint64_t kReadsOfAStart = 65536;           // The dynamic loader's, as in `while sleep 1; do ...`.
constexpr std::size_t kMostNamed = 8;

// One that is runnable in two looks may be getting no CPU, but wants one.
bool has_worked(const os::ProcessActivity& before, const os::ProcessActivity& after) {
  return after.waits_in_io || (after.runnable && before.runnable) || after.written > before.written ||
         after.read_itself > before.read_itself || after.read > before.read + kReadsOfAStart;
}

// Stands for the last look at a process that was not there yet.
os::ProcessActivity at_its_start(const os::ProcessActivity& process) {
  os::ProcessActivity start;
  start.read_itself = process.read_itself;
  start.runnable = true;
  return start;
}

// A daemon has left the job's session and has no parent in it. One that has is a child like any other, as under
// `script`.
bool is_daemon(const os::ProcessStatus& process, const std::map<pid_t, const os::ProcessStatus*>& all, pid_t session) {
  const os::ProcessStatus* ancestor = &process;
  for (std::size_t steps = 0; steps < all.size() && ancestor->session != session; ++steps) {
    const auto parent = all.find(ancestor->parent);
    if (parent == all.end()) break;
    ancestor = parent->second;
  }
  return ancestor->session != session;
}

}  // namespace

WorkGauge::WorkGauge(const saved::WorkGauge& saved)
    : last_work_(saved.last_work),
      last_look_(saved.last_look),
      cpu_since_work_(saved.cpu_since_work),
      has_paused_(saved.has_paused),
      has_resumed_(saved.has_resumed) {
  if (!saved.last_seen) return;
  last_seen_.emplace();
  for (const saved::Activity& seen : *saved.last_seen) {
    (*last_seen_)[seen.pid] = {{.pid = seen.pid, .started = seen.started, .cpu = seen.cpu},
                               seen.written,
                               seen.read,
                               seen.read_itself,
                               seen.runnable};
  }
}

saved::WorkGauge WorkGauge::save() const {
  saved::WorkGauge saved{std::nullopt, last_work_, last_look_, cpu_since_work_, has_paused_, has_resumed_};
  if (!last_seen_) return saved;
  saved.last_seen.emplace();
  for (const auto& [pid, seen] : *last_seen_) {
    saved.last_seen->push_back({pid, seen.started, seen.cpu, seen.written, seen.read, seen.read_itself, seen.runnable});
  }
  return saved;
}

void WorkGauge::look(const Processes& processes, Instant now) {
  std::map<pid_t, os::ProcessActivity> seen;
  bool worked = false;
  for (const os::ProcessActivity& process : processes) {
    seen[process.pid] = process;
    if (!last_seen_) continue;
    const auto known = last_seen_->find(process.pid);
    const bool is_new = known == last_seen_->end() || known->second.started != process.started;
    const os::ProcessActivity before = is_new ? at_its_start(process) : known->second;
    cpu_since_work_ += process.cpu - before.cpu;
    if (has_worked(before, process)) worked = true;
  }
  const bool is_first = !last_seen_;
  last_seen_ = std::move(seen);
  last_look_ = now;
  if (is_first || worked || cpu_since_work_ > kIdleAfter / kIdleCpuShare) {
    note_work(now);
  } else if (now - last_work_ >= kShortestPause) {
    has_paused_ = true;
  }
}

void WorkGauge::note_work(Instant now) {
  last_work_ = now;
  cpu_since_work_ = {};
  has_resumed_ = has_paused_;
}

bool WorkGauge::is_working() const {
  constexpr Duration kTick = 10ms;  // CPU times are that coarse.
  if (is_idle()) return false;
  return !has_paused_ || has_resumed_ || cpu_since_work_ - kTick > (last_look_ - last_work_) / kIdleCpuShare;
}

Linger::Linger(const Terms& terms, Instant now)
    : terms_(terms), deadline_(now + std::max(terms.linger.value_or(0s), kShortestLinger)), gauge_(now) {}

Linger::Linger(const Terms& terms, const saved::Linger& saved)
    : terms_(terms), deadline_(saved.deadline), gauge_(saved.gauge), ended_(saved.ended), named_(saved.named) {
  for (const saved::Grace& grace : saved.daemons) daemons_[grace.pid] = grace.until;
}

saved::Linger Linger::save() const {
  saved::Linger saved{.deadline = deadline_, .gauge = gauge_.save(), .ended = ended_, .named = named_};
  for (const auto& [pid, until] : daemons_) saved.daemons.push_back({pid, until});
  return saved;
}

Linger::Orders Linger::review(const Processes& processes, const Circumstances& circumstances, Instant now) {
  std::map<pid_t, const os::ProcessStatus*> by_pid;
  for (const os::ProcessActivity& process : processes) by_pid[process.pid] = &process;
  Processes daemons;
  Processes others;
  for (const os::ProcessActivity& process : processes) {
    Processes& kind = is_daemon(process, by_pid, terms_.session) ? daemons : others;
    kind.push_back(process);
  }
  Orders orders = end_daemons(daemons, now);
  gauge_.look(others, now);
  if (circumstances.suspended) gauge_.note_work(now);

  const bool is_cut_short = !others.empty() && gauge_.is_working();
  const char* state = is_cut_short ? "still working" : "idle";
  if (!terms_.linger) return end_all(others, "left behind");
  if (const auto& interruption = circumstances.interruption) {
    const bool is_cancelled = interruption->outcome != Outcome::timed_out && !others.empty();
    return end_all(others, state, is_cut_short || is_cancelled ? interruption : std::nullopt);
  }
  if (now >= deadline_ && is_cut_short) {
    const std::string reason = text("timed out: its other processes still worked after the pool's linger of {}",
                                    format_duration(*terms_.linger));
    return end_all(others, state, Ending::decided(Outcome::timed_out, reason));
  }
  if (now >= deadline_ || gauge_.is_idle() || (others.empty() && !daemons.empty())) return end_all(others, "idle");
  return orders;
}

Linger::Orders Linger::end_daemons(const Processes& daemons, Instant now) {
  Orders orders;
  for (const os::ProcessActivity& daemon : daemons) {
    const auto [entry, is_new] = daemons_.try_emplace(daemon.pid, now + terms_.kill_grace);
    if (is_new) {
      note_ended(daemon, "a daemon");
      orders.terminate.push_back(daemon.pid);
    } else if (now >= entry->second) {
      orders.kill.push_back(daemon.pid);
    }
  }
  return orders;
}

Linger::Orders Linger::end_all(const Processes& processes, std::string_view why, std::optional<Ending> verdict) {
  for (const os::ProcessActivity& process : processes) note_ended(process, why);
  return {.end_all = true, .verdict = std::move(verdict)};
}

void Linger::note_ended(const os::ProcessStatus& process, std::string_view why) {
  ++ended_;
  if (named_.size() < kMostNamed) named_.push_back(text("{} (pid {}, {})", in_quotes(process.name), process.pid, why));
}

std::optional<Leftovers> Linger::leftovers() const {
  if (ended_ == 0) return std::nullopt;
  const std::string more = ended_ > named_.size() ? text(" and {} more", ended_ - named_.size()) : "";
  return Leftovers{ended_, text("ended {} that outlived its first: {}{}",
                                ended_ == 1 ? "a process" : text("{} processes", ended_), join(named_, ", "), more)};
}

}  // namespace bulkhead::keeper
