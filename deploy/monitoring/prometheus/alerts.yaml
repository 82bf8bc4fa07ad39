# Alerts for the targets of a scrape job named gemmd. alerts_test.yaml tests them.
groups:
  - name: gemmd
    rules:
      - alert: GemmdDown
        expr: up{job="gemmd"} == 0 or absent(up{job="gemmd"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: gemmd cannot be scraped. Check that it runs, and its --listen address.

      - alert: GemmdRestarting
        expr: changes(process_start_time_seconds{job="gemmd"}[15m]) > 2
        labels: {severity: critical}
        annotations:
          summary: gemmd keeps restarting. Check its log, and whether it is killed for memory.

      - alert: GemmdInternalErrors
        expr: increase(gemmd_refusals_total{reason="internal"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: gemmd answered with status 500. The log's "failed" events give the cause.

      - alert: GemmdDamaged
        expr: gemmd_damaged_names > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A load or reload failed. The log's "skipped" and "not_reloaded" events say why.

      - alert: GemmdSheddingLoad
        expr: |
          rate(gemmd_refusals_total{reason=~"queue_full|out_of_memory|deadline_exceeded"}[5m])
            / on (job, instance) group_left
          sum by (job, instance) (rate(gemmd_requests_total{route!~"/metrics|/health|/healthz|/readyz|/v2/health/.*"}[5m]))
            > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail with {{ $labels.reason }}. Add capacity.

      - alert: GemmdDatabaseAway
        expr: gemmd_database_lag_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: Collections are stale and refuse writes. Check PostgreSQL, and the way to it.

      - alert: GemmdModelFailing
        expr: rate(gemmd_model_server_errors_total[5m]) / rate(gemmd_model_requests_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.model }} get 5xx. The access log has their codes.

      - alert: GemmdCollectionFailing
        expr: |
          rate(gemmd_collection_server_errors_total[5m]) / rate(gemmd_collection_requests_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.collection }} get 5xx. The access log has their codes.

      - alert: GemmdRevisionsDiffer
        expr: count by (job, model) (count by (job, model, revision) (gemmd_model_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas serve different revisions of {{ $labels.model }}. Finish the rollout, or reload them.

      - alert: GemmdStoreFull
        expr: increase(gemmd_refusals_total{reason="no_room"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An upload found no room. Delete tensors, or give gemmd more space.

      - alert: GemmdMemoryFilling
        expr: min_over_time(gemmd_memory_bytes[10m]) / gemmd_memory_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Memory stays over 80% of its limit. Delete tensors, or raise --max-memory.

      - alert: GemmdSaturated
        expr: rate(gemmd_compute_busy_seconds_total[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: gemmd computes over 90% of the time. Add cores or replicas.

      - alert: GemmdQueueFilling
        expr: avg_over_time(gemmd_queue_depth[2m]) / gemmd_queue_limit > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The queue is over 80% full. Add capacity, or raise --max-queue.

      - alert: GemmdJobsWaiting
        expr: histogram_quantile(0.99, rate(gemmd_queue_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of jobs wait more than a second. Add capacity.

      - alert: GemmdFilesRunningOut
        expr: process_open_fds{job="gemmd"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of file descriptors are in use. Raise the hard limit on open files.
