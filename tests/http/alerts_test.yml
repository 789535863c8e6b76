# For `promtool test rules`: each alert fires for the series that is in trouble, and for no other.
rule_files: [../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'drainq_standby{job="drainq"}', values: 0x10 1x20}
      - {series: 'drainq_store_failing{instance="full"}', values: 1x30}
      - {series: 'drainq_store_failing{instance="fine"}', values: 0x30}
      - {series: 'drainq_queue_blocked{queue="unserved",reason="no_consumer"}', values: 1x30}
      - {series: 'drainq_queue_blocked{queue="paused",reason="paused"}', values: 1x30}
      - {series: 'drainq_oldest_waiting_seconds{queue="paused"}', values: 900x30}
      - {series: 'drainq_oldest_waiting_seconds{queue="slow"}', values: 900x30}
      - {series: 'drainq_oldest_waiting_seconds{queue="fine"}', values: 5x30}
      - {series: 'drainq_jobs_finished_total{queue="bad",state="failed"}', values: 0+10x30}
      - {series: 'drainq_jobs_finished_total{queue="bad",state="succeeded"}', values: 0+90x30}
      - {series: 'drainq_jobs_finished_total{queue="fine",state="failed"}', values: 0+1x30}
      - {series: 'drainq_jobs_finished_total{queue="fine",state="succeeded"}', values: 0+99x30}
      - {series: 'drainq_jobs_finished_total{queue="new",state="failed"}', values: _x18 50x12}
      - {series: 'drainq_jobs_finished_total{queue="new",state="succeeded"}', values: _x18 0x12}
      - {series: 'drainq_jobs_finished_total{queue="mended",state="failed"}', values: 50x30}
      - {series: 'drainq_jobs_finished_total{queue="mended",state="succeeded"}', values: 0+1x30}
      - {series: 'drainq_recent_attempts{queue="retrying"}', values: 9x20 0x4 9x5}
      - {series: 'drainq_recent_failures{queue="retrying"}', values: 9x20 0x4 9x5}
      - {series: 'drainq_recent_attempts{queue="fine"}', values: 100x30}
      - {series: 'drainq_recent_failures{queue="fine"}', values: 9x30}
      - {series: 'drainq_consumers_troubled{instance="broken"}', values: 2x30}
      - {series: 'drainq_consumers_troubled{instance="fine"}', values: 0x30}
      - {series: 'up{job="drainq",instance="down"}', values: 1x10 0x20}
      - {series: 'up{job="drainq",instance="fine"}', values: 1x30}
      - {series: 'up{job="other",instance="other"}', values: 0x30}
      - {series: 'drainq_commit_failures_total{instance="flapping"}', values: 0+1x30}
      - {series: 'drainq_commit_failures_total{instance="fine"}', values: 0x20 1x10}
      - {series: 'drainq_crashes_total{queue="often"}', values: 0+1x30}
      - {series: 'drainq_crashes_total{queue="once"}', values: 0x15 8x15}
      - {series: 'drainq_commit_seconds_bucket{instance="slow",le="0.25"}', values: 0x30}
      - {series: 'drainq_commit_seconds_bucket{instance="slow",le="1"}', values: 0+60x30}
      - {series: 'drainq_commit_seconds_bucket{instance="slow",le="+Inf"}', values: 0+60x30}
      - {series: 'drainq_commit_seconds_bucket{instance="fine",le="0.25"}', values: 0+60x30}
      - {series: 'drainq_commit_seconds_bucket{instance="fine",le="+Inf"}', values: 0+60x30}
      - {series: 'drainq_queue_consumers_quarantined{queue="sick"}', values: 1x30}
      - {series: 'drainq_queue_consumers_quarantined{queue="fine"}', values: 0x24 1 0x4}
      - {series: 'drainq_release_consumers{queue="bad",release="v2",verdict="rejected"}', values: 1x30}
      - {series: 'drainq_release_consumers{queue="fine",release="v2",verdict="trial"}', values: 1x30}
      - {series: 'drainq_schedule_overdue_seconds{queue="reports",schedule="nightly"}', values: 3000+60x30}
      - {series: 'drainq_schedule_overdue_seconds{queue="fine",schedule="poll"}', values: 0+60x30}
      - {series: 'drainq_queue_blocked{queue="outage",reason="breaker"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: DrainqNoActiveProducer, exp_alerts: []}
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname, queue, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="DrainqNoActiveProducer"}', value: 1}
          - {labels: '{alertname="DrainqStoreFailing",instance="full"}', value: 1}
          - {labels: '{alertname="DrainqQueueUnserved",queue="unserved"}', value: 1}
          - {labels: '{alertname="DrainqJobsWaitingLong",queue="slow"}', value: 1}
          - {labels: '{alertname="DrainqJobsFailing",queue="bad"}', value: 1}
          - {labels: '{alertname="DrainqJobsFailing",queue="new"}', value: 1}
          - {labels: '{alertname="DrainqAttemptsFailing",queue="retrying"}', value: 1}
          - {labels: '{alertname="DrainqHandlersCannotStart",instance="broken"}', value: 1}
          - {labels: '{alertname="DrainqProducerDown",instance="down"}', value: 1}
          - {labels: '{alertname="DrainqStoreFlapping",instance="flapping"}', value: 1}
          - {labels: '{alertname="DrainqConsumersCrashing",queue="often"}', value: 1}
          - {labels: '{alertname="DrainqConsumersQuarantined",queue="sick"}', value: 1}
          - {labels: '{alertname="DrainqReleaseRejected",queue="bad"}', value: 1}
          - {labels: '{alertname="DrainqScheduleOverdue",queue="reports"}', value: 1}
          - {labels: '{alertname="DrainqBreakerOpen",queue="outage"}', value: 1}
          - {labels: '{alertname="DrainqCommitsSlow",instance="slow"}', value: 1}
