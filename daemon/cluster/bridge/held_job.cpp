#include "cluster/bridge/held_job.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::bridge {
namespace {

api::Submit::In submission_of(const cluster::Order& order, const Settings& settings) {
  api::Submit::In request;
  request.pool = order.pool;
  request.argv = order.argv;
  request.stdin = order.stdin;
  request.timeout = order.timeout;
  const std::string& home = settings.user.home;
  request.cwd.data = home.starts_with('/') && ::access(home.c_str(), X_OK) == 0 ? home : "/";
  request.env = minimal_environment(settings.user.name, home);
  request.env.add("BULKHEAD_HOST=" + settings.host);
  request.env.add(text("BULKHEAD_CLUSTER_JOB_ID={}", order.id));
  request.open_files = settings.open_files;
  return request;
}

}  // namespace

std::string local_key(const cluster::State& state) {
  return text("cluster/{}/{}/{:x}", state.job.id, state.holds, state.job.submitted_at.time_since_epoch().count());
}

std::optional<JobId> id_in_key(std::string_view key) {
  const std::vector<std::string_view> parts = split(key, '/');
  return parts.size() == 4 && parts[0] == "cluster" ? parse_integer<JobId>(parts[1]) : std::nullopt;
}

Ending lost_with_its_order() { return Ending::lost("NATS has lost the job's command, as it may in a power cut"); }

Result<> end_stray(LocalDaemon& daemon, const std::string& key) {
  for (const api::Job& job : TRY(daemon.own_jobs(key))) TRY(daemon.call<api::Cancel>({job.id}));
  return {};
}

HeldJob::HeldJob(Host& host, cluster::Version version, std::optional<Fresh> fresh)
    : host_(host),
      version_(std::move(version)),
      id_(version_.state.job.id),
      number_(version_.state.holds),
      hold_(*version_.state.hold),
      key_(local_key(version_.state)),
      daemon_(host.settings.socket),
      log_(host.cluster, daemon_, id_, hold_.earlier_attempts),
      renewed_(fresh ? fresh->taken : clock_now() - hold_.timeout),
      may_be_submitted_(!fresh),
      local_id_(hold_.local_id) {
  if (!fresh) return;
  order_ = std::move(fresh->order);
  reservation_ = std::move(fresh->reservation);
}

Result<cluster::State> HeldJob::see_through() {
  host_.note_taken(version_.state.job.pool, cluster::Receipt::parse(hold_.receipt).sequence);
  const Host::Count count = host_.count_as_held(version_.state.job.pool);
  if (may_be_submitted_) TRY(persistently([this] { return log_.resume(); }));
  while (is_ours(version_.state)) TRY(persistently([this] { return local_id_ ? follow() : submit(); }));
  reservation_.reset();
  host_.cluster.announce(id_);
  if (!has_ended_here_ && may_be_submitted_) TRY(persistently([this] { return end_stray(daemon_, key_); }));
  if (cluster::can_move(version_.state)) static_cast<void>(set_watchdog(Instant()));
  return version_.state;
}

Result<> HeldJob::submit() {
  if (const auto connected = daemon_.connect(); !connected) {
    return may_be_submitted_ ? connected : hand_back(connected.error().message);
  }
  if (clock_now() >= renewal_due()) {
    TRY(daemon_.call<api::Status>({}));  // The hold is not renewed for a daemon that hangs.
    TRY(renew(std::nullopt));
    if (!is_ours(version_.state)) return {};
  }
  if (!order_) {
    auto entry = TRY(host_.cluster.queue(version_.state.job.pool).find_surely(id_));
    if (!entry) return do_without_order();
    order_ = std::move(entry->order);
  }

  api::Submit::In request = submission_of(*order_, host_.settings);
  request.retries = order_->retries - hold_.earlier_attempts;
  request.key = key_;
  request.token = key_;  // Never called new: a server with an older store delivers jobs that have run here.
  if (cluster::can_move(version_.state)) {
    const Result<> set = set_watchdog(renewed_ + hold_.timeout);
    if (!set) return may_be_submitted_ ? set : hand_back(set.error().message);
    request.watchdog = key_;
  }
  const bool was_sent_before = std::exchange(may_be_submitted_, true);
  const auto answer = TRY(daemon_.ask<api::Submit>(request));
  if (!answer) return refused(answer.error(), was_sent_before);
  local_id_ = answer->id;
  order_.reset();
  reservation_.reset();
  return {};
}

// The daemon may have had the job before the order was lost.
Result<> HeldJob::do_without_order() {
  const std::vector<api::Job> known = TRY(daemon_.call<api::List>({.all = true, .key = key_})).jobs;
  const auto own = std::ranges::find(known, ::geteuid(), &api::Job::uid);
  if (own != known.end()) {
    local_id_ = own->id;
    return {};
  }
  return change([](cluster::State& state) { cluster::end_as(state, lost_with_its_order(), wall_now()); });
}

// The daemon looks for the token before it looks at the pool. Other errors do not tell whether it has the job already.
Result<> HeldJob::refused(const protocol::Fault& fault, bool was_sent_before) {
  namespace error = protocol::error;
  if (fault.name == error::kInvalid || fault.name == error::kInvalidParameter) {
    const Ending ending = Ending::decided(Outcome::not_started, text("host {}: {}", hold_.host, fault.message));
    return change([&](cluster::State& state) {
      cluster::hand_back(state);
      cluster::end_as(state, ending, wall_now());
    });
  }
  const bool is_about_pool =
      fault.name == error::kRejected || fault.name == error::kNoSuchPool || fault.name == error::kNotPermitted;
  return was_sent_before && !is_about_pool ? cluster::try_again(fault.message) : hand_back(fault.message);
}

Result<> HeldJob::hand_back(const std::string& cause) {
  host_.hold_off(version_.state.job.pool, cause);
  return change(cluster::hand_back);
}

Result<> HeldJob::follow() {
  const std::optional<api::Job> local = TRY(look());
  if (!local) {
    const api::Job lost{.attempts = 1, .outcome = Outcome::lost, .reason = "lost: its host's store has forgotten it"};
    return change([&](cluster::State& state) { cluster::finish(state, lost, wall_now()); });
  }
  // The log's pieces are numbered by attempts, which the cluster must have counted first.
  const api::Job& known = version_.state.job;
  const bool has_gone_on =
      hold_.earlier_attempts + local->attempts > known.attempts || local->degraded != known.degraded;
  const bool is_news = !local->outcome && (!version_.state.hold->local_id || local->state != known.state);
  if (host_.take_nudge(id_) || has_gone_on || is_news || clock_now() >= renewal_due()) TRY(renew(local));
  if (!is_ours(version_.state)) return {};
  if (version_.state.cancelled_by && !local->outcome && !is_cancelled_) {
    TRY(daemon_.call<api::Cancel>({local->id}));
    is_cancelled_ = true;
  }
  const bool is_all_sent = TRY(log_.send(*local, renewal_due()));
  if (!local->outcome || !is_all_sent) return {};
  has_ended_here_ = true;
  return change([&](cluster::State& state) { cluster::finish(state, *local, wall_now()); });
}

// Returns as soon as the job has finished, and else after a while. Nothing if the daemon does not know it.
Result<std::optional<api::Job>> HeldJob::look() {
  const Duration patience = std::clamp(renewal_due() - clock_now(), 0us, kLookPeriod);
  auto answer = TRY(daemon_.ask<api::Wait>({*local_id_, patience}));
  if (!answer) answer = TRY(daemon_.ask<api::Show>({*local_id_}));
  if (!answer && answer.error().name != protocol::error::kNoSuchJob) return cluster::try_again(answer.error().message);
  if (!answer || answer->job.key != key_) return std::nullopt;
  return std::move(answer->job);
}

// The watchdog counts from before the renewal was written, and any other bridge from when it has read it.
Result<> HeldJob::renew(const std::optional<api::Job>& local) {
  const Instant start = clock_now();
  host_.cluster.nats().publish(hold_.receipt, cluster::kInProgress);
  TRY(change([&](cluster::State& state) { cluster::renew(state, local, wall_now()); }));
  if (!is_ours(version_.state)) return {};
  if (cluster::can_move(version_.state) && local && !local->outcome) TRY(set_watchdog(start + hold_.timeout));
  renewed_ = start;
  return {};
}

Result<> HeldJob::set_watchdog(Instant until) {
  TRY(daemon_.call<api::SetWatchdog>({key_, until.time_since_epoch()}));
  return {};
}

Result<> HeldJob::change(const std::function<void(cluster::State&)>& how) {
  version_ = TRY(host_.cluster.job(id_).update(version_, [&](cluster::State& state) {
    if (!is_ours(state)) return false;
    how(state);
    return true;
  }));
  return {};
}

}  // namespace bulkhead::bridge
