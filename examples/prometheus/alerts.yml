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

      - alert: DrainqProducerDown
        expr: up{job="drainq"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The producer at {{ $labels.instance }} does not answer."

      - alert: DrainqStoreFailing
        expr: drainq_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its store. /readyz gives the cause."

      # A store that recovers between its failures never stays failing for a minute.
      - alert: DrainqStoreFlapping
        expr: increase(drainq_commit_failures_total[10m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} fail again and again. Its log gives the cause."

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

      # increase() misses what a new queue's counter had reached before its first scrape.
      - record: drainq:jobs_finished:increase10m
        expr: >
          (drainq_jobs_finished_total unless drainq_jobs_finished_total offset 10m)
          or increase(drainq_jobs_finished_total[10m])

      - alert: DrainqJobsFailing
        expr: >
          sum by (queue) (drainq:jobs_finished:increase10m{state="failed"})
          / sum by (queue) (drainq:jobs_finished:increase10m) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs in {{ $labels.queue }} fail."

      # A job fails only with its last attempt, which may be hours after the first.
      - alert: DrainqAttemptsFailing
        expr: >
          sum by (queue) (sum_over_time(drainq_recent_failures[10m]))
          / sum by (queue) (sum_over_time(drainq_recent_attempts[10m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts in {{ $labels.queue }} fail."

      - alert: DrainqHandlersCannotStart
        expr: drainq_consumers_troubled > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} consumers cannot start their handler. `drainq status` says why."

      # A run of bad jobs can quarantine a sound consumer, but only for a moment.
      - alert: DrainqConsumersQuarantined
        expr: drainq_queue_consumers_quarantined > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} consumers of {{ $labels.queue }} fail far more than their peers."

      - alert: DrainqReleaseRejected
        expr: drainq_release_consumers{verdict="rejected"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Release {{ $labels.release }} is rejected on {{ $labels.queue }}, and still deployed."

      - alert: DrainqBreakerOpen
        expr: drainq_queue_blocked{reason="breaker"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Nearly every job of {{ $labels.queue }} failed, so it waits and probes."

      # The hour counts from the time that it was due. `for` lets it catch up after downtime.
      - alert: DrainqScheduleOverdue
        expr: drainq_schedule_overdue_seconds > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Schedule {{ $labels.schedule }} was due {{ $value | humanizeDuration }} ago, and has not succeeded since."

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
