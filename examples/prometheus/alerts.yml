# Alert rules for a producer that Prometheus scrapes as the job "drainq". The thresholds suit jobs
# that should start within minutes: set your own.
groups:
  - name: drainq
    rules:
      - alert: DrainqNoActiveProducer
        expr: absent(drainq_standby{job="drainq"} == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No drainq producer is active, so jobs can be neither submitted nor started.

      - alert: DrainqStoreFailing
        expr: drainq_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its store. /readyz gives the cause."

      - alert: DrainqQueueUnserved
        expr: drainq_queue_blocked{reason="no_consumer"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait in {{ $labels.queue }}, and no consumer serves it."

      - alert: DrainqJobsWaitingLong
        expr: >
          drainq_oldest_waiting_seconds > 600
          unless ignoring (reason) drainq_queue_blocked{reason=~"paused|no_consumer"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."

      - alert: DrainqJobsFailing
        expr: >
          sum by (queue) (rate(drainq_jobs_finished_total{state="failed"}[10m]))
          / sum by (queue) (rate(drainq_jobs_finished_total[10m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs in {{ $labels.queue }} fail."

      - alert: DrainqConsumersCrashing
        expr: increase(drainq_crashes_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Consumers of {{ $labels.queue }} keep dying or going silent with jobs in hand."

      - alert: DrainqCommitsSlow
        expr: histogram_quantile(0.99, rate(drainq_commit_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take up to {{ $value | humanizeDuration }}."
