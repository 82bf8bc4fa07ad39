# For `promtool test rules`. Values are a minute apart. Each alert must be silent at first, then
# fire for the instance "ill", and never for "well".
rule_files:
  - alerts.yaml

tests:
  - name: GemmdDown
    interval: 1m
    input_series:
      - series: up{job="gemmd", instance="ill"}
        values: 1 1 0 0 0
      - series: up{job="gemmd", instance="well"}
        values: 1 1 1 1 0
    alert_rule_test:
      - {alertname: GemmdDown, eval_time: 2m}
      - alertname: GemmdDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical}
            exp_annotations:
              summary: gemmd cannot be scraped. Check that it runs, and its --listen address.

  - name: GemmdDown, with no target at all
    interval: 1m
    alert_rule_test:
      - alertname: GemmdDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: gemmd, severity: critical}
            exp_annotations:
              summary: gemmd cannot be scraped. Check that it runs, and its --listen address.

  - name: GemmdRestarting
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="gemmd", instance="ill"}
        values: 0+60x5
      - series: process_start_time_seconds{job="gemmd", instance="well"}
        values: 0 0 0 180 180 180
    alert_rule_test:
      - {alertname: GemmdRestarting, eval_time: 2m}
      - alertname: GemmdRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical}
            exp_annotations:
              summary: gemmd keeps restarting. Check its log, and whether it is killed for memory.

  - name: GemmdInternalErrors
    interval: 1m
    input_series:
      - series: gemmd_refusals_total{job="gemmd", instance="ill", reason="internal"}
        values: 0 0 0 1
      - series: gemmd_refusals_total{job="gemmd", instance="well", reason="internal"}
        values: 7 7 0 0
      - series: gemmd_refusals_total{job="gemmd", instance="well", reason="invalid_json"}
        values: 0+100x3
    alert_rule_test:
      - {alertname: GemmdInternalErrors, eval_time: 2m}
      - alertname: GemmdInternalErrors
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical, reason: internal}
            exp_annotations:
              summary: gemmd answered with status 500. The log's "failed" events give the cause.

  - name: GemmdSheddingLoad
    interval: 1m
    input_series:
      - series: gemmd_refusals_total{job="gemmd", instance="ill", reason="queue_full"}
        values: 0+2x10
      - series: gemmd_refusals_total{job="gemmd", instance="well", reason="queue_full"}
        values: 0+2x10
      - series: gemmd_refusals_total{job="gemmd", instance="well", reason="shape_mismatch"}
        values: 0+500x10
      - series: gemmd_requests_total{job="gemmd", instance="ill", route="/v1/run"}
        values: 0+100x10
      - series: gemmd_requests_total{job="gemmd", instance="well", route="/v1/run"}
        values: 0+1000x10
      - series: gemmd_requests_total{job="gemmd", instance="ill", route="/metrics"}
        values: 0+1000x10
      - series: gemmd_requests_total{job="gemmd", instance="ill", route="/v2/health/ready"}
        values: 0+1000x10
    alert_rule_test:
      - {alertname: GemmdSheddingLoad, eval_time: 4m}
      - alertname: GemmdSheddingLoad
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical, reason: queue_full}
            exp_annotations:
              summary: Over 1% of requests fail with queue_full. Add capacity.

  - name: GemmdDamaged
    interval: 1m
    input_series:
      - series: gemmd_damaged_names{job="gemmd", instance="ill"}
        values: 0 1 1 1
      - series: gemmd_damaged_names{job="gemmd", instance="well"}
        values: 0 1 0 0
    alert_rule_test:
      - {alertname: GemmdDamaged, eval_time: 1m}
      - alertname: GemmdDamaged
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical}
            exp_annotations:
              summary: A load or reload failed. The log's "skipped" and "not_reloaded" events say why.

  - name: GemmdDatabaseAway
    interval: 1m
    input_series:
      - series: gemmd_database_lag_seconds{job="gemmd", instance="ill"}
        values: 1 1 61
      - series: gemmd_database_lag_seconds{job="gemmd", instance="well"}
        values: 1 20 1
    alert_rule_test:
      - {alertname: GemmdDatabaseAway, eval_time: 1m}
      - alertname: GemmdDatabaseAway
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: critical}
            exp_annotations:
              summary: Collections are stale and refuse writes. Check PostgreSQL, and the way to it.

  - name: GemmdModelFailing
    interval: 1m
    input_series:
      - series: gemmd_model_server_errors_total{job="gemmd", instance="ill", model="a"}
        values: 0+6x10
      - series: gemmd_model_server_errors_total{job="gemmd", instance="well", model="a"}
        values: 0+4x10
      - series: gemmd_model_requests_total{job="gemmd", instance="ill", model="a"}
        values: 0+100x10
      - series: gemmd_model_requests_total{job="gemmd", instance="well", model="a"}
        values: 0+100x10
    alert_rule_test:
      - {alertname: GemmdModelFailing, eval_time: 4m}
      - alertname: GemmdModelFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning, model: a}
            exp_annotations:
              summary: Over 5% of the requests to a get 5xx. The access log has their codes.

  - name: GemmdCollectionFailing
    interval: 1m
    input_series:
      - series: gemmd_collection_server_errors_total{job="gemmd", instance="ill", collection="a"}
        values: 0+6x10
      - series: gemmd_collection_server_errors_total{job="gemmd", instance="well", collection="a"}
        values: 0+4x10
      - series: gemmd_collection_requests_total{job="gemmd", instance="ill", collection="a"}
        values: 0+100x10
      - series: gemmd_collection_requests_total{job="gemmd", instance="well", collection="a"}
        values: 0+100x10
    alert_rule_test:
      - {alertname: GemmdCollectionFailing, eval_time: 4m}
      - alertname: GemmdCollectionFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning, collection: a}
            exp_annotations:
              summary: Over 5% of the requests to a get 5xx. The access log has their codes.

  - name: GemmdRevisionsDiffer
    interval: 1m
    input_series:
      - series: gemmd_model_info{job="gemmd", instance="ill", model="a", revision="old"}
        values: 1+0x16
      - series: gemmd_model_info{job="gemmd", instance="well", model="a", revision="new"}
        values: 1+0x16
      - series: gemmd_model_info{job="gemmd", instance="ill", model="b", revision="same"}
        values: 1+0x16
      - series: gemmd_model_info{job="gemmd", instance="well", model="b", revision="same"}
        values: 1+0x16
    alert_rule_test:
      - {alertname: GemmdRevisionsDiffer, eval_time: 14m}
      - alertname: GemmdRevisionsDiffer
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: gemmd, severity: warning, model: a}
            exp_annotations:
              summary: Replicas serve different revisions of a. Finish the rollout, or reload them.

  - name: GemmdStoreFull
    interval: 1m
    input_series:
      - series: gemmd_refusals_total{job="gemmd", instance="ill", reason="no_room"}
        values: 0 0 0 1
      - series: gemmd_refusals_total{job="gemmd", instance="well", reason="no_room"}
        values: 3 3 3 3
    alert_rule_test:
      - {alertname: GemmdStoreFull, eval_time: 2m}
      - alertname: GemmdStoreFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning, reason: no_room}
            exp_annotations:
              summary: An upload found no room. Delete tensors, or give gemmd more space.

  - name: GemmdMemoryFilling
    interval: 1m
    input_series:
      - series: gemmd_memory_bytes{job="gemmd", instance="ill"}
        values: 850+0x6
      - series: gemmd_memory_bytes{job="gemmd", instance="well"}
        values: 950 950 700 950 950 950 950
      - series: gemmd_memory_limit_bytes{job="gemmd", instance="ill"}
        values: 1000+0x6
      - series: gemmd_memory_limit_bytes{job="gemmd", instance="well"}
        values: 1000+0x6
    alert_rule_test:
      - {alertname: GemmdMemoryFilling, eval_time: 4m}
      - alertname: GemmdMemoryFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning}
            exp_annotations:
              summary: Memory stays over 80% of its limit. Delete tensors, or raise --max-memory.

  - name: GemmdSaturated
    interval: 1m
    input_series:
      - series: gemmd_compute_busy_seconds_total{job="gemmd", instance="ill"}
        values: 0+57x20
      - series: gemmd_compute_busy_seconds_total{job="gemmd", instance="well"}
        values: 0+51x20
    alert_rule_test:
      - {alertname: GemmdSaturated, eval_time: 10m}
      - alertname: GemmdSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning}
            exp_annotations:
              summary: gemmd computes over 90% of the time. Add cores or replicas.

  - name: GemmdQueueFilling
    interval: 1m
    input_series:
      - series: gemmd_queue_depth{job="gemmd", instance="ill"}
        values: 90+0x5
      - series: gemmd_queue_depth{job="gemmd", instance="well"}
        values: 0 0 0 100 0 100
      - series: gemmd_queue_limit{job="gemmd", instance="ill"}
        values: 100+0x5
      - series: gemmd_queue_limit{job="gemmd", instance="well"}
        values: 100+0x5
    alert_rule_test:
      - {alertname: GemmdQueueFilling, eval_time: 1m}
      - alertname: GemmdQueueFilling
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning}
            exp_annotations:
              summary: The queue is over 80% full. Add capacity, or raise --max-queue.

  - name: GemmdJobsWaiting
    interval: 1m
    input_series:
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="ill", le="1"}
        values: 0+980x15
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="well", le="1"}
        values: 0+995x15
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="ill", le="2.5"}
        values: 0+1000x15
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="well", le="2.5"}
        values: 0+1000x15
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="ill", le="+Inf"}
        values: 0+1000x15
      - series: gemmd_queue_duration_seconds_bucket{job="gemmd", instance="well", le="+Inf"}
        values: 0+1000x15
    alert_rule_test:
      - {alertname: GemmdJobsWaiting, eval_time: 9m}
      - alertname: GemmdJobsWaiting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning}
            exp_annotations:
              summary: Over 1% of jobs wait more than a second. Add capacity.

  - name: GemmdFilesRunningOut
    interval: 1m
    input_series:
      - series: process_open_fds{job="gemmd", instance="ill"}
        values: 900+0x6
      - series: process_open_fds{job="gemmd", instance="well"}
        values: 700+0x6
      - series: process_max_fds{job="gemmd", instance="ill"}
        values: 1024+0x6
      - series: process_max_fds{job="gemmd", instance="well"}
        values: 1024+0x6
    alert_rule_test:
      - {alertname: GemmdFilesRunningOut, eval_time: 4m}
      - alertname: GemmdFilesRunningOut
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: gemmd, instance: ill, severity: warning}
            exp_annotations:
              summary: Over 80% of file descriptors are in use. Raise the hard limit on open files.
