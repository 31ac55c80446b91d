# For `promtool test rules`.
rule_files: [../../etc/prometheus-rules.yaml]
evaluation_interval: 1m
tests:
  - name: each kind of alert fires its own rule for its own pool, and ends with it
    interval: 1m
    input_series:
      - {series: 'bulkhead_alert_active{pool="a",kind="starvation"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="b",kind="starvation"}', values: 0 0 0}
      - {series: 'bulkhead_alert_active{pool="b",kind="contention"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="c",kind="pressure"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="d",kind="saturation"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="e",kind="circuit_open"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="f",kind="isolation"}', values: 0 1 0}
      - {series: 'bulkhead_alert_active{pool="g",kind="worker"}', values: 0 1 0}
      - {series: bulkhead_store_up, values: 1 0 1}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 0m, exp_samples: []}
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="BulkheadStarvation",pool="a"}', value: 1}
          - {labels: '{alertname="BulkheadContention",pool="b"}', value: 1}
          - {labels: '{alertname="BulkheadPressure",pool="c"}', value: 1}
          - {labels: '{alertname="BulkheadSaturation",pool="d"}', value: 1}
          - {labels: '{alertname="BulkheadCircuitOpen",pool="e"}', value: 1}
          - {labels: '{alertname="BulkheadIsolation",pool="f"}', value: 1}
          - {labels: '{alertname="BulkheadWorker",pool="g"}', value: 1}
          - {labels: '{alertname="BulkheadStore"}', value: 1}
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}

  - name: a restart is no outage, but a daemon or a keeper that stays away is
    interval: 1m
    input_series:
      - {series: 'up{job="bulkhead",instance="restarts"}', values: 1 0 1}
      - {series: 'up{job="bulkhead",instance="gone"}', values: 1 0 0}
      - {series: 'bulkhead_keeper_up{job="bulkhead",instance="headless"}', values: 1 0 0}
    alert_rule_test:
      - {alertname: BulkheadDown, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: bulkhead, instance: gone}
            exp_annotations: {summary: bulkhead on gone starts no jobs.}
          - exp_labels: {severity: critical, job: bulkhead, instance: headless}
            exp_annotations: {summary: bulkhead on headless starts no jobs.}

  - name: a scrape that succeeds without bulkhead's series is an outage too
    interval: 1m
    input_series:
      - {series: 'up{job="bulkhead",instance="well"}', values: 1 1 1}
      - {series: 'bulkhead_build_info{job="bulkhead",instance="well",version="1"}', values: 1 1 1}
      - {series: 'up{job="bulkhead",instance="stuck"}', values: 1 1 1}
      - {series: 'bulkhead_build_info{job="bulkhead",instance="stuck",version="1"}', values: 1 stale}
    alert_rule_test:
      - alertname: BulkheadSilent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: bulkhead, instance: stuck}
            exp_annotations: {summary: bulkhead on stuck answers scrapes without its series.}

  - name: failures and refusals make an error rate, but cancels and a few errors in a quiet pool do not
    interval: 1m
    input_series:
      - {series: 'bulkhead_jobs_finished_total{pool="failing",outcome="succeeded"}', values: 0+90x15}
      - {series: 'bulkhead_jobs_finished_total{pool="failing",outcome="timed_out"}', values: 0+5x15}
      - {series: 'bulkhead_jobs_finished_total{pool="failing",outcome="expired"}', values: 0+5x15}
      - {series: 'bulkhead_jobs_rejected_total{pool="failing",reason="queue_full"}', values: 0x15}
      - {series: 'bulkhead_jobs_finished_total{pool="refusing",outcome="succeeded"}', values: 0+75x15}
      - {series: 'bulkhead_jobs_finished_total{pool="refusing",outcome="rejected"}', values: 0+25x15}
      - {series: 'bulkhead_jobs_rejected_total{pool="refusing",reason="queue_full"}', values: 0+25x15}
      - {series: 'bulkhead_jobs_finished_total{pool="well",outcome="succeeded"}', values: 0+98x15}
      - {series: 'bulkhead_jobs_finished_total{pool="well",outcome="failed"}', values: 0+2x15}
      - {series: 'bulkhead_jobs_finished_total{pool="well",outcome="cancelled"}', values: 0+50x15}
      - {series: 'bulkhead_jobs_rejected_total{pool="well",reason="queue_full"}', values: 0x15}
      - {series: 'bulkhead_jobs_finished_total{pool="quiet",outcome="succeeded"}', values: 0x15}
      - {series: 'bulkhead_jobs_finished_total{pool="quiet",outcome="failed"}', values: 0+0.5x15}
      - {series: 'bulkhead_jobs_rejected_total{pool="quiet",reason="queue_full"}', values: 0x15}
    alert_rule_test:
      - {alertname: BulkheadErrorRate, eval_time: 4m, exp_alerts: []}
      - alertname: BulkheadErrorRate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pool: failing}
            exp_annotations: {summary: 10% of the requests to pool failing fail.}
          - exp_labels: {severity: warning, pool: refusing}
            exp_annotations: {summary: 25% of the requests to pool refusing fail.}

  - name: a pool that becomes slow fires the latency rule, and one that always was does not
    interval: 1m
    input_series:
      - {series: 'bulkhead_job_wait_seconds_bucket{pool="slower",le="0.01"}', values: 0+100x60}
      - {series: 'bulkhead_job_wait_seconds_bucket{pool="slower",le="+Inf"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_bucket{pool="slower",le="0.05"}', values: 0+100x40 4000x19}
      - {series: 'bulkhead_job_run_seconds_bucket{pool="slower",le="1"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_bucket{pool="slower",le="+Inf"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_count{pool="slower"}', values: 0+100x60}
      - {series: 'bulkhead_job_wait_seconds_bucket{pool="slow",le="0.01"}', values: 0+100x60}
      - {series: 'bulkhead_job_wait_seconds_bucket{pool="slow",le="+Inf"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_bucket{pool="slow",le="60"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_bucket{pool="slow",le="+Inf"}', values: 0+100x60}
      - {series: 'bulkhead_job_run_seconds_count{pool="slow"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: BulkheadLatency, eval_time: 45m, exp_alerts: []}
      - alertname: BulkheadLatency
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, pool: slower}
            exp_annotations: {summary: "Pool slower takes 1s, over three times its usual."}
