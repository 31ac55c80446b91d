#include "cluster/bridge/metrics.hpp"

#include "cluster/jetstream/overview.hpp"
#include "common/metrics/exporter.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::bridge {
namespace {

std::vector<metrics::Gauge> gauges_of(const Result<cluster::Overview>& overview) {
  std::vector<metrics::Gauge> gauges;
  const auto add = [&](const char* name, const char* help, const metrics::Gauge::Labels& labels, auto value) {
    gauges.push_back({name, help, labels, static_cast<double>(value)});
  };
  add("cluster_up", "1 while this bridge can read the cluster.", {}, overview.has_value());
  if (!overview) return gauges;
  for (const cluster::Overview::Pool& pool : overview->pools) {
    const metrics::Gauge::Labels labels{{"pool", pool.name}};
    add("cluster_jobs_running", "Jobs that hosts have taken.", labels, pool.running);
    add("cluster_jobs_queued", "Jobs that wait for a host.", labels, pool.queued);
    add("cluster_queue_limit", "The bound on unfinished jobs.", labels, pool.queue);
  }
  for (const cluster::Overview::Host& host : overview->hosts) {
    add("host_silent", "1 while the host is not heard.", {{"host", host.name}}, host.silent);
    add("host_last_heard_timestamp_seconds", "When the host last reported.", {{"host", host.name}},
        in_seconds(host.last_heard_at.time_since_epoch()));
    for (const cluster::HostPool& pool : host.pools) {
      const metrics::Gauge::Labels labels{{"host", host.name}, {"pool", pool.name}};
      add("host_slots", "The concurrency of the host's pool.", labels, pool.slots);
      add("host_free_slots", "Jobs that the host could start now.", labels, pool.free_slots);
    }
  }
  return gauges;
}

}  // namespace

Result<> serve_metrics(const cluster::Cluster& cluster, const MetricsSpec& spec) {
  if (!spec.address) return {};
  Result<> served = metrics::serve_gauges(*spec.address, [cluster] { return gauges_of(survey(cluster)); });
  if (served || spec.must_bind) return served;
  sd::log(sd::Level::warning, served.error().message + "; going on without them");
  return {};
}

}  // namespace bulkhead::bridge
