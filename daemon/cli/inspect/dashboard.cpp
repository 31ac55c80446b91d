#include "cli/inspect/dashboard.hpp"

#include <algorithm>

#include "cli/output/table.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

using Line = Dashboard::Line;
using Tone = Dashboard::Tone;

constexpr std::size_t kNarrowest = 80;
constexpr std::size_t kNameWidth = 12;  // At 80 columns.
constexpr unsigned kBarWidth = 6;

// The largest unit only: "2min".
std::string brief(const std::optional<Duration>& duration) {
  if (!duration) return "-";
  if (*duration < 1ms) return "<1ms";
  const std::string whole = format_duration(*duration);
  return whole.substr(0, whole.find(' '));
}

// Pools' names often differ only at their ends.
std::string abridge(const std::string& name, std::size_t width) {
  if (name.size() <= width) return name;
  return text("{}~{}", name.substr(0, width / 2), name.substr(name.size() - (width - 1) / 2));
}

std::string percent(const std::optional<double>& share) { return share ? text("{:.0f}%", *share * 100) : "-"; }

std::string slots(const api::Pool& pool) {
  const bool full = pool.slots_held >= pool.concurrency;
  const unsigned filled =
      full ? kBarWidth
           : std::min((pool.slots_held * kBarWidth + pool.concurrency - 1) / pool.concurrency, kBarWidth - 1);
  return text("{:.<{}} {}/{}", std::string(filled, '#'), kBarWidth, pool.slots_held, pool.concurrency);
}

std::vector<std::string> notes(const api::Pool& pool) {
  std::vector<std::string> all;
  if (pool.held) all.push_back("held: " + *pool.held);
  if (pool.state != PoolState::active && pool.state != PoolState::paused) all.emplace_back(name_of(pool.state));
  if (pool.circuit == Circuit::half_open && !pool.held) all.emplace_back("the circuit is half open");
  if (pool.waiting > 0) all.push_back(count_of(pool.waiting, "more job") + " waiting for other jobs");
  for (const api::Resource& resource : pool.resources) {
    if (!resource.held.empty())
      all.push_back(text("{} {}/{}", resource.name, resource.held.size(), resource.items.size()));
  }
  if (pool.fallbacks > 0) all.push_back(count_of(pool.fallbacks, "fallback") + " running");
  return all;
}

bool is_idle(const api::Pool& pool) { return pool.running + pool.queued == 0 && notes(pool).empty(); }

void add_wrapped(std::vector<Line>& lines, const std::string& paragraph, std::size_t columns, Tone tone) {
  const std::string shown = printable(paragraph);
  lines.push_back({"", tone});
  for (const std::string_view word : split(shown, ' ')) {
    if (lines.back().text.size() + 1 + word.size() > columns) lines.push_back({"  ", tone});
    lines.back().text.append(" ").append(word);
  }
}

void add_pools(std::vector<Line>& lines, const Dashboard& board, std::size_t columns, std::size_t rows) {
  const std::vector<api::Pool>& pools = board.status.pools;
  std::size_t width = kNameWidth;
  for (const api::Pool& pool : pools) width = std::max(width, pool.name.size());
  width = std::min(width, kNameWidth + std::max(columns, kNarrowest) - kNarrowest);
  const auto row = [&](const auto&... cells) {
    return text("{1:{0}} {2:14} {3:>6} {4:>7} {5:>7} {6:>7} {7:>6} {8:>4}{9:>5}{10:>5}", width, cells...);
  };
  lines.push_back(
      {row("", "", "", "OLDEST", "WAIT", "RUN", "RUN", "", "", "").replace(width + 54, 14, "    STALLED ON"),
       Tone::heading});
  lines.push_back({row("POOL", "SLOTS", "QUEUED", "WAIT", "p99", "p50", "p99", "CPU", "MEM", "I/O"), Tone::heading});

  const bool crowded = pools.size() > rows / 2;
  std::size_t hidden = 0;
  for (const api::Pool& pool : pools) {
    const bool alerting = std::ranges::count(board.alerts, pool.name, &api::Alert::pool) > 0;
    if (crowded && is_idle(pool) && !alerting) {
      ++hidden;
      continue;
    }
    const auto oldest = pool.oldest_wait_seconds > 0s ? std::optional(pool.oldest_wait_seconds) : std::nullopt;
    lines.push_back({row(printable(abridge(pool.name, width)), slots(pool), pool.queued, brief(oldest),
                         brief(pool.wait_p99_seconds), brief(pool.run_p50_seconds), brief(pool.run_p99_seconds),
                         percent(pool.cpu_pressure), percent(pool.memory_pressure), percent(pool.io_pressure)),
                     alerting ? Tone::alarm : Tone::plain});
    if (!notes(pool).empty()) lines.push_back({"  " + printable(join(notes(pool), "; ")), Tone::notice});
    if (!pool.borrows_from.empty()) lines.push_back({"  borrows " + printable(describe_borrowing(pool))});
    if (!pool.worker_list.empty()) lines.push_back({"  workers: " + count_workers(pool.worker_list)});
  }
  if (hidden > 0) lines.push_back({count_of(hidden, "idle pool") + " not shown"});
}

void add_alerts(std::vector<Line>& lines, const std::vector<api::Alert>& alerts, std::size_t columns) {
  lines.insert(lines.end(), {{}, {alerts.empty() ? "NO ALERTS" : "ALERTS", Tone::heading}});
  for (const api::Alert& alert : alerts) {
    const std::span named(alert.holders.data(), std::min<std::size_t>(alert.holders.size(), 5));
    const std::string holders =
        named.empty() ? ""
                      : text("; held by {}{}", join(named, ", "), named.size() < alert.holders.size() ? ", ..." : "");
    const std::string where = alert.pool.empty() ? "" : " in " + alert.pool;
    add_wrapped(
        lines,
        text("{}{}, for {}: {}{}", name_of(alert.kind), where, brief(wall_now() - alert.since), alert.cause, holders),
        columns, Tone::alarm);
    add_wrapped(lines, "Next: " + alert.next_step, columns, Tone::plain);
  }
}

void add_jobs(std::vector<Line>& lines, const Dashboard& board) {
  if (board.jobs.empty()) return;
  const auto row = [](const auto&... cells) { return text("{:>8} {:12} {:8} {:>6} {:9} {}", cells...); };
  lines.insert(lines.end(), {{}, {row("JOB", "POOL", "USER", "AGE", "DOING", "COMMAND"), Tone::heading}});
  std::vector<api::Holder> jobs = board.jobs;
  std::ranges::stable_sort(jobs, std::greater(), [&](const api::Holder& job) {
    return std::pair(std::ranges::count(board.alerts, job.pool, &api::Alert::pool) > 0, job.age_seconds);
  });
  for (const api::Holder& job : jobs) {
    lines.push_back(
        {printable(row(job.id, abridge(job.pool, 12), shorten(job.user, 8), brief(job.age_seconds),
                       job.activity == Activity::unknown ? "-" : name_of(job.activity), job.command.value_or("-")))});
  }
}

void add_workers(std::vector<Line>& lines, const std::vector<api::Pool>& pools) {
  if (std::ranges::all_of(pools, [](const api::Pool& pool) { return pool.worker_list.empty(); })) return;
  const auto row = [](const auto&... cells) { return text("{:21} {:>6} {:>10}  {}", cells...); };
  lines.insert(lines.end(), {{}, {row("WORKER OF", "AGE", "CALLS", "STATE"), Tone::heading}});
  for (const api::Pool& pool : pools) {
    for (const api::Worker& worker : pool.worker_list) {
      lines.push_back(
          {printable(row(abridge(pool.name, 21), brief(worker.age_seconds), worker.calls, describe_state(worker)))});
    }
  }
}

}  // namespace

std::vector<Line> Dashboard::draw(std::size_t columns, std::size_t rows) const {
  std::vector<Line> lines{
      {printable(text("bulkhead {}   {}   {}, {} isolation", status.version, format_time(wall_now()),
                      count_of(status.pools.size(), "pool"), status.isolation))}};
  if (!status.keeper_pid) lines.push_back({"the keeper is not running, so no job can start", Tone::alarm});
  add_pools(lines, *this, columns, rows);
  add_alerts(lines, alerts, columns);
  add_jobs(lines, *this);
  add_workers(lines, status.pools);
  return lines;
}

}  // namespace bulkhead::client
