#include "common/metrics/exporter.hpp"

#include <CivetServer.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <sys/prctl.h>

#include <limits>

#include "common/base/version.hpp"

namespace bulkhead::metrics {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// Families in the order in which they are first named.
class Page {
 public:
  void gauge(const char* name, const char* help, Labels labels, double value) {
    add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = value;
  }

  void counter(const char* name, const char* help, Labels labels, double value) {
    add(name, help, MetricType::Counter, std::move(labels)).counter.value = value;
  }

  void histogram(const char* name, const char* help, Labels labels, const Histogram& values) {
    ClientMetric::Histogram& histogram = add(name, help, MetricType::Histogram, std::move(labels)).histogram;
    histogram.sample_sum = in_seconds(values.sum);
    for (std::size_t index = 0; index < values.counts.size(); ++index) {
      histogram.sample_count += values.counts.at(index);
      const bool last = index == Histogram::kBounds.size();
      histogram.bucket.push_back(
          {histogram.sample_count, last ? std::numeric_limits<double>::infinity() : Histogram::kBounds.at(index)});
    }
  }

  std::vector<MetricFamily> take() { return std::move(families_); }

 private:
  ClientMetric& add(const char* name, const char* help, MetricType type, Labels labels) {
    const std::string full_name = std::string("bulkhead_") + name;
    auto family = std::ranges::find(families_, full_name, &MetricFamily::name);
    if (family == families_.end()) family = families_.insert(family, {full_name, help, type, {}});
    return family->metric.emplace_back(ClientMetric{.label = std::move(labels)});
  }

  std::vector<MetricFamily> families_;
};

double flag(bool value) { return value ? 1 : 0; }
double count(std::uint64_t value) { return static_cast<double>(value); }

Labels with(Labels labels, const char* name, std::string_view value) {
  labels.push_back({name, std::string(value)});
  return labels;
}

void add_load(Page& page, const PoolSnapshot& pool, const Labels& labels) {
  page.gauge("jobs_running", "Active jobs.", labels, pool.running);
  page.gauge("jobs_waiting", "Started jobs that have lent their slot.", labels, pool.waiting);
  page.gauge("jobs_queued", "Jobs that have yet to start.", labels, pool.queued);
  page.gauge("fallbacks_running", "Fallbacks that are running.", labels, pool.fallbacks);
  page.gauge("workers", "Warm workers, busy or idle.", labels, pool.workers);
  page.gauge("pool_slots", "The pool's concurrency.", labels, pool.slots);
  page.gauge("pool_slots_held", "The slots that active jobs hold.", labels, pool.slots_held);
  page.gauge("pool_memory_claimed_bytes", "The memory that started jobs have claimed.", labels,
             count(pool.claimed_memory));
  for (const ResourceSnapshot& resource : pool.resources) {
    const Labels by_resource = with(labels, "resource", resource.name);
    page.gauge("pool_items", "The items of one of the pool's resources.", by_resource, count(resource.items));
    page.gauge("pool_items_held", "Those that jobs hold.", by_resource, count(resource.held));
  }
  page.gauge("pool_queue_limit", "The bound of the pool's queue.", labels, pool.queue_limit);
  page.gauge("pool_oldest_wait_seconds", "How long the oldest job has waited for a slot.", labels,
             in_seconds(pool.oldest_wait));
  page.gauge("pool_borrowable_cpus", "Other pools' CPUs that this one may use while they are idle.", labels,
             pool.borrowable_cpus);
  page.gauge("pool_shed", "1 while a critical pool's stall holds this one.", labels, flag(pool.shed));
  for (const PoolState state : kValues<PoolState>) {
    page.gauge("pool_state", "1 for the pool's state.", with(labels, "state", name_of(state)),
               flag(pool.state == state));
  }
  for (const Circuit state : kValues<Circuit>) {
    page.gauge("circuit_state", "1 for the breaker's state.", with(labels, "state", name_of(state)),
               flag(pool.circuit == state));
  }
  for (const AlertKind kind : kValues<AlertKind>) {
    if (kind == AlertKind::store) continue;
    page.gauge("alert_active", "1 while the alert is raised.", with(labels, "kind", name_of(kind)),
               flag(pool.alerts[kind]));
  }
}

void add_counters(Page& page, const Counters& counters, const Labels& labels) {
  for (const Outcome outcome : kValues<Outcome>) {
    const Labels by_outcome = with(labels, "outcome", name_of(outcome));
    if (outcome != Outcome::rejected) {
      page.counter("jobs_finished_total", "Jobs and calls that finished.", by_outcome,
                   count(counters.finished[outcome]));
    }
    if (FallbackSpec::can_cover(outcome)) {
      page.counter("jobs_degraded_total", "Jobs that the fallback answered, by their own outcome.", by_outcome,
                   count(counters.degraded[outcome]));
    }
  }
  for (const Rejection reason : kValues<Rejection>) {
    page.counter("jobs_rejected_total", "Requests that were turned away.", with(labels, "reason", name_of(reason)),
                 count(counters.rejected[reason]));
  }
  page.counter("job_retries_total", "Failed attempts that were to be tried again.", labels, count(counters.retries));
  page.counter("calls_total", "Calls to warm workers that finished.", labels, count(counters.calls));
  page.counter("circuit_openings_total", "Times that the breaker opened.", labels, count(counters.circuit_openings));
  page.counter("worker_starts_total", "Warm workers that were started.", labels, count(counters.worker_starts));
  page.counter("pool_borrowed_cpu_seconds_total", "CPU time beyond what the pool's own CPUs can give.", labels,
               counters.borrowed_cpu_seconds);
  page.histogram("job_wait_seconds", "Time from arrival to first start.", labels, counters.wait);
  page.histogram("job_run_seconds", "Time that a job's last attempt ran.", labels, counters.run);
}

// What this host does not measure is left out, not shown as zero.
void add_sample(Page& page, const Sample& sample, const Labels& labels) {
  page.counter("pool_cpu_seconds_total", "CPU time of the pool's jobs.", labels, in_seconds(sample.cpu.value_or(0s)));
  if (sample.throttled) {
    page.counter("pool_cpu_throttled_seconds_total", "Time that cpu_quota held the pool back, summed over its CPUs.",
                 labels, in_seconds(*sample.throttled));
  }
  if (sample.memory) page.gauge("pool_memory_bytes", "Memory charged to the pool.", labels, count(*sample.memory));
  for (const auto& [resource, stall] :
       {std::pair("cpu", sample.cpu_stall), {"memory", sample.memory_stall}, {"io", sample.io_stall}}) {
    if (!stall) continue;
    for (const auto& [extent, time] : {std::pair("some", stall->some), {"full", stall->full}}) {
      page.counter("pool_pressure_seconds_total", "Time in which some, or all, of the pool's work was stalled.",
                   with(with(labels, "resource", resource), "extent", extent), in_seconds(time));
    }
  }
}

void add_longest_turn(Page& page, const char* loop, Duration turn) {
  page.gauge("loop_longest_turn_seconds", "The longest turn of the event loop in the last one to two minutes.",
             with({}, "loop", loop), in_seconds(turn));
}

void add_snapshot(Page& page, const Snapshot& snapshot) {
  page.gauge("build_info", "Always 1.", with({}, "version", version()), 1);
  page.gauge("keeper_up", "1 while jobs can be started.", {}, flag(snapshot.keeper_up));
  page.gauge("store_up", "1 while detached jobs can be stored.", {}, flag(snapshot.store_up));
  add_longest_turn(page, "daemon", snapshot.daemon_turn);
  if (snapshot.keeper_turn) add_longest_turn(page, "keeper", *snapshot.keeper_turn);
  for (const PoolSnapshot& pool : snapshot.pools) {
    const Labels labels = with({}, "pool", pool.name);
    add_load(page, pool, labels);
    add_counters(page, pool.counters, labels);
    add_sample(page, pool.sample, labels);
  }
}

using PageFiller = std::function<void(Page&)>;

class Collector : public prometheus::Collectable {
 public:
  explicit Collector(PageFiller fill) : fill_(std::move(fill)) {}

  [[nodiscard]] std::vector<MetricFamily> Collect() const override {
    Page page;
    fill_(page);
    return page.take();
  }

 private:
  PageFiller fill_;
};

// The accepting thread wakes every 2 s, only to see whether the server is being destroyed. Ours never is, so the kernel
// may put that timeout off for as long as it likes. A connection still wakes the thread at once.
void* let_acceptor_sleep(const mg_context* /*server*/, int thread_kind) {
  constexpr int kAcceptor = 0;
  // The others need their timeouts, and would inherit the slack if the acceptor started them.
  const std::chrono::nanoseconds slack = thread_kind == kAcceptor ? std::chrono::years(1) : 50us;
  ::prctl(PR_SET_TIMERSLACK, slack.count());
  return nullptr;
}

struct Server {
  std::shared_ptr<Collector> collector;  // The exposer does not own it.
  prometheus::Exposer exposer;
};

Result<> serve_page(const std::string& address, PageFiller fill) {
  // Each idle connection takes a thread until its timeout.
  const std::vector<std::string> options{"listening_ports", address, "num_threads", "8", "request_timeout_ms", "2000"};
  CivetCallbacks callbacks;
  callbacks.init_thread = let_acceptor_sleep;
  try {
    static auto* const server =
        new Server{std::make_shared<Collector>(std::move(fill)), prometheus::Exposer(options, &callbacks)};
    server->exposer.RegisterCollectable(server->collector);
  } catch (const std::exception&) {
    return fail("cannot serve metrics on {}: the address is taken, or is not this host's", address);
  }
  return {};
}

}  // namespace

Result<> serve(const std::string& address, Source source) {
  return serve_page(address, [source = std::move(source)](Page& page) {
    if (const std::optional<Snapshot> snapshot = source()) add_snapshot(page, *snapshot);
  });
}

Result<> serve_gauges(const std::string& address, std::function<std::vector<Gauge>()> source) {
  return serve_page(address, [source = std::move(source)](Page& page) {
    for (const Gauge& gauge : source()) {
      Labels labels;
      for (const auto& [name, value] : gauge.labels) labels.push_back({name, value});
      page.gauge(gauge.name, gauge.help, std::move(labels), gauge.value);
    }
  });
}

}  // namespace bulkhead::metrics
