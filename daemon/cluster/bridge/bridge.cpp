#include "cluster/bridge/bridge.hpp"

#include <atomic>
#include <csignal>

#include "cluster/bridge/deliveries.hpp"
#include "cluster/bridge/held_job.hpp"
#include "cluster/bridge/metrics.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"
#include "common/os/file.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::bridge {
namespace {

constexpr Duration kPullPatience = 1s;  // A pull that a server has lost costs this much.
constexpr Duration kPauseInReports = 100ms;
constexpr Duration kPatienceForQueues = 5s;  // Then the host calls itself ready with the pools that have one.

Duration ack_wait_for(const Settings& settings) { return 2 * cluster::renewal_period(settings.host_timeout); }

// The socket is looked for only once, so that all of a job's requests reach the same daemon.
Result<> find_daemon(Settings& settings) {
  LocalDaemon daemon(settings.socket);
  const auto status = persistently([&] { return daemon.call<api::Status>({}); });
  if (!status) return fail("as user {}, {}", settings.user.name, status.error().message);
  for (const std::string& pool : settings.pools) {
    if (std::ranges::count(status->pools, pool, &api::Pool::name) > 0) continue;
    return fail("--pool: the daemon has no pool {}; see `bulkhead status`", in_quotes(pool));
  }
  settings.socket = TRY(os::absolute_path(daemon.path()));
  const std::string machine = os::read_file("/etc/machine-id").value_or("");
  settings.daemon = text("{:016x}", checksum(text("{} {} {}", machine, settings.user.uid, *settings.socket)));
  return {};
}

Result<cluster::Cluster> join_cluster(const Settings& settings) {
  const cluster::Cluster cluster(TRY(persistently([&] { return cluster::Nats::connect(settings.access); })));
  if (!settings.is_insecure && cluster::Nats::connect({settings.access.urls})) {
    return fail("NATS lets clients in without credentials, so anybody could run code here; set its `authorization`");
  }
  TRY(persistently([&] { return cluster.make_streams(); }));
  const auto namesake = TRY(persistently([&] { return cluster.find_host(settings.host); }));
  if (namesake && namesake->daemon != settings.daemon &&
      !cluster::is_silent(namesake->heard_at, namesake->timeout, wall_now())) {
    return fail("another host is called {} and was heard at {}; choose another --name", settings.host,
                format_time(namesake->heard_at));
  }
  return cluster;
}

// A bridge keeps nothing on disk. The jobs of the last one are with the daemon, or have finished there meanwhile.
Result<> recover(Host& host) {
  const cluster::HostReport earlier = TRY(host.cluster.find_host(host.settings.host)).value_or(cluster::HostReport());
  for (const cluster::HostPool& pool : earlier.pools) host.note_taken(pool.name, pool.last_taken);
  for (const api::Job& job : TRY(LocalDaemon(host.settings.socket).own_jobs())) {
    if (const auto id = id_in_key(job.key.value_or(""))) look_into(host, *id, job.key);
  }
  return {};
}

// Makes the pool's queue, and resumes those of its jobs that the last bridge held.
Result<> open_queue(Host& host, const std::string& pool) {
  const cluster::Queue queue = host.cluster.queue(pool);
  TRY(queue.make(host.settings.queue_bound, ack_wait_for(host.settings)));
  for (const JobId id : TRY(queue.delivered())) {
    const std::optional<cluster::Version> version = TRY(host.cluster.job(id).read());
    if (version && host.holds(version->state)) look_into(host, id);
  }
  return {};
}

// What fails, as when another bridge is quicker, is left to the next round.
void sweep_queue(const Host& host, const std::string& pool) {
  while (true) {
    std::this_thread::sleep_for(cluster::renewal_period(host.settings.host_timeout));
    if (!cluster::is_missing(host.cluster.sweep(pool))) continue;
    // A new consumer delivers all unfinished orders again, which does no harm.
    static_cast<void>(host.cluster.queue(pool).make(host.settings.queue_bound, ack_wait_for(host.settings)));
  }
}

// Asks for one job at a time, and only while the pool could start it. So free hosts take turns.
void take_jobs(Host& host, const std::string& pool, cluster::Subscription inbox) {
  LocalDaemon daemon(host.settings.socket);
  const cluster::Queue queue = host.cluster.queue(pool);
  const auto has_room = [&](const Host::Tally& tally) {
    return host.room_in(pool, daemon.call<api::Status>({}), tally).free_slots > 0;
  };
  while (true) {
    if (const Host::Tally tally = host.tally(); !has_room(tally)) {
      host.await_change(tally, kLookPeriod);
      continue;
    }
    queue.stream().pull(inbox, kPullPatience);
    const std::optional<cluster::Message> message = inbox.next(2 * kPullPatience);
    if (!message || message->status == "408") continue;
    if (!message->status.empty()) {
      std::this_thread::sleep_for(kLookPeriod);
    } else if (has_room(host.tally())) {  // Local work may have come meanwhile.
      take_delivery(host, pool, *message);
    } else {
      host.cluster.nats().publish(message->reply_to, cluster::kDeliverAgain);
    }
  }
}

// Each pool has threads of its own, so a queue that cannot be made or reached delays no other.
void serve_pool(Host& host, const std::string& pool, cluster::Subscription inbox) {
  for (Result<> opened; !(opened = open_queue(host, pool)); std::this_thread::sleep_for(kLookPeriod)) {
    host.note_queue(pool, opened.error().message);
  }
  host.note_queue(pool, std::nullopt);
  std::thread(sweep_queue, std::cref(host), pool).detach();
  take_jobs(host, pool, std::move(inbox));
}

void heed_nudges(Host& host, cluster::Subscription nudges) {
  while (true) {
    const std::optional<cluster::Message> nudge = nudges.next(1h);
    if (const auto id = nudge ? parse_integer<JobId>(nudge->body) : std::nullopt) look_into(host, *id);
  }
}

// Tells the cluster of the host's free slots whenever they change, and now and then that it is there.
class Reporter {
 public:
  explicit Reporter(Host& host) : host_(host), daemon_(host.settings.socket) {}

  Result<> report() {
    const Settings& settings = host_.settings;
    cluster::HostReport now{settings.host,          settings.daemon,       settings.user.name,
                            std::string(version()), settings.host_timeout, wall_now()};
    now.takes_any_id = true;
    const Host::Tally tally = host_.tally();
    const Result<api::Status::Out> status = daemon_.call<api::Status>({});
    if (!status) report_trouble(status.error());
    for (const std::string& pool : settings.pools) {
      now.pools.push_back(host_.room_in(pool, status, tally));
      if (status && status->default_pool == pool) now.default_pool = pool;
    }
    if (now.pools == last_ && clock_now() < due_) return {};
    due_ = clock_now() + cluster::renewal_period(settings.host_timeout) - kLookPeriod;
    last_.clear();
    TRY(host_.cluster.report(now));
    last_ = now.pools;
    return {};
  }

 private:
  Host& host_;
  LocalDaemon daemon_;
  std::vector<cluster::HostPool> last_;
  Instant due_;
};

// Returns at a signal, or with an error that only a new start can mend.
Result<> report_until_stopped(Host& host, Reporter& reporter) {
  static std::atomic<bool> is_stopped = false;
  for (const int signal : {SIGTERM, SIGINT}) static_cast<void>(std::signal(signal, [](int) { is_stopped = true; }));
  for (Host::Tally tally; !is_stopped; host.await_change(tally, kLookPeriod - kPauseInReports)) {
    std::this_thread::sleep_for(kPauseInReports);
    tally = host.tally();
    // Pulls and acknowledgements have no reply that could tell of a refusal.
    if (const Result<> allowed = host.cluster.nats().check_rights(); !allowed) report_trouble(allowed.error());
    const Result<> reported = reporter.report();
    if (reported) continue;
    if (!cluster::may_pass(reported.error())) return Failure(reported.error());
    report_trouble(reported.error());
    if (cluster::is_missing(host.cluster.find_host(host.settings.host))) {
      return fail("the cluster's streams are gone; a new start makes them");
    }
  }
  host.stop();
  static_cast<void>(reporter.report());
  return {};
}

}  // namespace

Result<> serve(Settings settings) {
  TRY(become_user(settings.user));
  os::raise_fd_limit();
  TRY(find_daemon(settings));

  cluster::Cluster cluster = TRY(join_cluster(settings));
  static Host& host = *new Host(std::move(settings), std::move(cluster));
  TRY(serve_metrics(host.cluster, host.settings.metrics));
  std::thread(heed_nudges, std::ref(host), TRY(host.cluster.await_nudges(host.settings.host))).detach();
  TRY(persistently([&] { return recover(host); }));
  for (const std::string& pool : host.settings.pools) {
    std::thread(serve_pool, std::ref(host), pool, TRY(host.cluster.nats().open_inbox())).detach();
  }
  const std::vector<std::string> served = host.await_queues(kPatienceForQueues);
  Reporter reporter(host);
  TRY(persistently([&] { return reporter.report(); }));
  sd::log(sd::Level::info, text("host {} is ready, and runs the jobs of {} as {}", host.settings.host,
                                served.empty() ? "no pool yet" : join(served, ", "), host.settings.user.name));
  return report_until_stopped(host, reporter);
}

}  // namespace bulkhead::bridge
