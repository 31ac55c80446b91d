# Alert rules for a scrape job named `bulkhead`. docs/alerts.md has the runbook.
# The daemon raises its alerts only after alert_after, and keeps them from flapping, so those rules need no `for`.
groups:
  - name: bulkhead
    rules:
      # A rejection that the fallback answered is also a finished job, and is counted once.
      - record: pool:bulkhead_requests:rate5m
        expr: >
          sum without (outcome) (rate(bulkhead_jobs_finished_total{outcome!~"cancelled|skipped|rejected"}[5m]))
          + sum without (reason) (rate(bulkhead_jobs_rejected_total[5m]))
      - record: pool:bulkhead_errors:rate5m
        expr: >
          pool:bulkhead_requests:rate5m
          - sum without (outcome) (rate(bulkhead_jobs_finished_total{outcome="succeeded"}[5m]))
      # The p99 of the wait plus that of the work, while there are at least 30 results to take them from.
      - record: pool:bulkhead_latency_seconds:p99_5m
        expr: >
          histogram_quantile(0.99, rate(bulkhead_job_wait_seconds_bucket[5m]))
          + histogram_quantile(0.99, rate(bulkhead_job_run_seconds_bucket[5m])) > 0
          and increase(bulkhead_job_run_seconds_count[5m]) >= 30

      - alert: BulkheadStarvation
        expr: bulkhead_alert_active{kind="starvation"} == 1
        labels: {severity: critical}
        annotations: {summary: "Jobs of pool {{ $labels.pool }} get no slot; `bulkhead alerts` names the holders."}
      - alert: BulkheadContention
        expr: bulkhead_alert_active{kind="contention"} == 1
        labels: {severity: warning}
        annotations: {summary: "A batch in pool {{ $labels.pool }} cannot finish behind other work."}
      - alert: BulkheadPressure
        expr: bulkhead_alert_active{kind="pressure"} == 1
        labels: {severity: warning}
        annotations: {summary: "Running jobs of pool {{ $labels.pool }} lack CPU, memory or I/O."}
      - alert: BulkheadSaturation
        expr: bulkhead_alert_active{kind="saturation"} == 1
        labels: {severity: critical}
        annotations: {summary: "Pool {{ $labels.pool }} keeps rejecting jobs."}
      - alert: BulkheadCircuitOpen
        expr: bulkhead_alert_active{kind="circuit_open"} == 1
        labels: {severity: critical}
        annotations: {summary: "Jobs of pool {{ $labels.pool }} keep failing, and its breaker is open."}
      - alert: BulkheadIsolation
        expr: bulkhead_alert_active{kind="isolation"} == 1
        labels: {severity: critical}
        annotations: {summary: "The kernel has withdrawn CPUs from pool {{ $labels.pool }}."}
      - alert: BulkheadWorker
        expr: bulkhead_alert_active{kind="worker"} == 1
        labels: {severity: critical}
        annotations: {summary: "The workers of pool {{ $labels.pool }} cannot start."}
      # Work that was refused or expired failed its caller too. A few errors in a quiet pool are no rate.
      - alert: BulkheadErrorRate
        expr: pool:bulkhead_errors:rate5m / pool:bulkhead_requests:rate5m > 0.05 and pool:bulkhead_errors:rate5m * 300 >= 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the requests to pool {{ $labels.pool }} fail."}
      # Pools differ by hours in what is slow for them, so each is held against its own past.
      - alert: BulkheadLatency
        expr: >
          pool:bulkhead_latency_seconds:p99_5m > 0.1
          and pool:bulkhead_latency_seconds:p99_5m > 3 * quantile_over_time(0.5, pool:bulkhead_latency_seconds:p99_5m[1d])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Pool {{ $labels.pool }} takes {{ $value | humanizeDuration }}, over three times its usual."}
      - alert: BulkheadStore
        expr: bulkhead_store_up == 0
        labels: {severity: critical}
        annotations: {summary: "bulkhead cannot write its store, and refuses detached jobs."}
      # Without this, a page that has none of bulkhead's series would resolve all the alerts above.
      - alert: BulkheadSilent
        expr: up{job="bulkhead"} == 1 unless on (job, instance) bulkhead_build_info
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "bulkhead on {{ $labels.instance }} answers scrapes without its series."}
      - alert: BulkheadDown
        expr: up{job="bulkhead"} == 0 or bulkhead_keeper_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "bulkhead on {{ $labels.instance }} starts no jobs."}
