#include "keeper/launch/linger.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostNamed = 8;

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

// "2 processes that outlived its first: 'tee' (pid 12), 'gzip' (pid 13)"
std::string list_leftovers(std::size_t count, const std::vector<std::string>& named) {
  const std::string more = count > named.size() ? text(" and {} more", count - named.size()) : "";
  return text("{} that outlived its first: {}{}", count == 1 ? "a process" : text("{} processes", count),
              join(named, ", "), more);
}

std::string explain_wait(const Processes& processes) {
  std::vector<std::string> named;
  for (const os::ProcessStatus& process : processes) {
    if (named.size() < kMostNamed) named.push_back(text("{} (pid {})", in_quotes(process.name), process.pid));
  }
  return text("has had to wait for {}; --leftovers kill ends such processes at once",
              list_leftovers(processes.size(), named));
}

}  // namespace

Linger::Linger(const Terms& terms, const saved::Linger& saved)
    : terms_(terms), deadline_(saved.deadline), remark_(saved.remark), ended_(saved.ended), named_(saved.named) {
  for (const saved::Grace& grace : saved.daemons) daemons_[grace.pid] = grace.until;
}

saved::Linger Linger::save() const {
  saved::Linger saved{.deadline = deadline_, .ended = ended_, .named = named_, .remark = remark_};
  for (const auto& [pid, until] : daemons_) saved.daemons.push_back({pid, until});
  return saved;
}

Linger::Orders Linger::review(const Processes& processes, const std::optional<Ending>& interruption, Instant now) {
  std::map<pid_t, const os::ProcessStatus*> by_pid;
  for (const os::ProcessStatus& process : processes) by_pid[process.pid] = &process;
  Processes daemons;
  Processes others;
  for (const os::ProcessStatus& process : processes) {
    Processes& kind = is_daemon(process, by_pid, terms_.session) ? daemons : others;
    kind.push_back(process);
  }
  Orders orders = end_daemons(daemons, now);
  if (!terms_.linger) return end_all(others, "left behind");
  if (others.empty()) return daemons.empty() && !interruption ? orders : end_all({}, "");
  if (interruption) return end_all(others, "still running", interruption);
  if (now >= deadline_) {
    const std::string reason = text(
        "timed out: its other processes still ran after the pool's linger of {}; if they are not needed, pass "
        "--leftovers kill",
        format_duration(*terms_.linger));
    return end_all(others, "still running", Ending::decided(Outcome::timed_out, reason));
  }
  if (!remark_ && now >= end_of_silence()) orders.remark = remark_ = explain_wait(others);
  return orders;
}

Instant Linger::next_review() const { return remark_ ? deadline_ : std::min(deadline_, end_of_silence()); }

Linger::Orders Linger::end_daemons(const Processes& daemons, Instant now) {
  Orders orders;
  for (const os::ProcessStatus& daemon : daemons) {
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
  for (const os::ProcessStatus& process : processes) note_ended(process, why);
  return {.end_all = true, .verdict = std::move(verdict)};
}

void Linger::note_ended(const os::ProcessStatus& process, std::string_view why) {
  ++ended_;
  if (named_.size() < kMostNamed) named_.push_back(text("{} (pid {}, {})", in_quotes(process.name), process.pid, why));
}

std::optional<Leftovers> Linger::leftovers() const {
  if (ended_ > 0) return Leftovers{ended_, "ended " + list_leftovers(ended_, named_)};
  return remark_ ? std::optional(Leftovers{0, *remark_}) : std::nullopt;
}

}  // namespace bulkhead::keeper
