#include "keeper/watchdogs.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostWatchdogsOfAUser = 10'000;

}  // namespace

void Watchdogs::set(const SetWatchdog& order) {
  auto& own = by_user_[order.user];
  if (own.size() >= kMostWatchdogsOfAUser && !own.contains(order.name)) return;
  Watchdog& watchdog = own[order.name];
  if (!watchdog.timer) {
    watchdog.timer = std::make_unique<event::Timer>(loop_, [this, order] { run_out(order.user, order.name); });
  }
  watchdog.until = order.until;
  watchdog.timer->set(std::max(order.until, clock_now()));
}

bool Watchdogs::watch(Uid user, const std::string& name, JobId job) {
  auto& own = by_user_[user];
  const auto found = own.find(name);
  if (found == own.end() || found->second.until <= clock_now()) return false;
  found->second.jobs.insert(job);
  return true;
}

void Watchdogs::run_out(Uid user, const std::string& name) {
  const auto entry = by_user_[user].extract(name);
  for (const JobId job : entry.mapped().jobs) end_job_(job);
}

std::optional<saved::Watchdogs> Watchdogs::save() const {
  saved::Watchdogs saved;
  for (const auto& [user, own] : by_user_) {
    for (const auto& [name, watchdog] : own) {
      saved.all.push_back({user, name, watchdog.until, {watchdog.jobs.begin(), watchdog.jobs.end()}});
    }
  }
  return saved.all.empty() ? std::nullopt : std::optional(saved);
}

void Watchdogs::restore(const saved::Watchdogs& saved) {
  for (const saved::Watchdog& watchdog : saved.all) {
    set({watchdog.user, watchdog.name, watchdog.until});
    by_user_[watchdog.user][watchdog.name].jobs = {watchdog.jobs.begin(), watchdog.jobs.end()};
  }
}

}  // namespace bulkhead::keeper
