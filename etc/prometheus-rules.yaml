# Alert rules for a scrape job named `bulkhead`. docs/alerts.md has the runbook.
# The daemon raises its alerts only after alert_after, and keeps them from flapping, so those rules need no `for`.
groups:
  - name: bulkhead
    rules:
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
