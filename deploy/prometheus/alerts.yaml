# docs/daemon/operations.md says what to do about each. They assume a scrape job named streamred.
groups:
  - name: streamred
    rules:
      - alert: StreamredInstanceDown
        expr: up{job="streamred"} == 0 or absent(up{job="streamred"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An instance does not answer.

      - alert: StreamredTableStopped
        expr: max by (table) (streamred_table_state{state="stopped"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} has stopped. /tables gives the cause and the remedy."

      # For instances that are gone it looks a day back, since one may have been a table's only one.
      - alert: StreamredTableNotRunning
        expr: |
          max by (table) (
            streamred_table_state
              or (max_over_time(streamred_table_state[1d]) unless on (instance) streamred_build_info)
          )
            unless on (table) streamred_table_state{state=~"running|stopped"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance runs {{ $labels.table }}."

      - alert: StreamredSettingsPending
        expr: max by (table) (streamred_settings_pending) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} keeps its stored settings until `streamred apply` is run."

      - alert: StreamredFallingBehind
        expr: |
          sum by (table) (streamred_consumer_lag_records) > 10000
            and sum by (table) (deriv(streamred_consumer_lag_records[10m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is behind its input and is not catching up."

      - alert: StreamredNearlyFull
        expr: max by (table) (streamred_objects / streamred_objects_limit) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} nears max_objects, where it will stop."

      - alert: StreamredReloadFailed
        expr: streamred_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its configuration's file. /tables says why."

      - alert: StreamredManyRejections
        expr: |
          sum by (table) (rate(streamred_objects_rejected_total[10m]))
            > 0.05 * sum by (table) (rate(streamred_objects_accepted_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} rejects many objects. Its dead letters say why."

      - alert: StreamredSnapshotsFailing
        expr: |
          sum by (table) (increase(streamred_errors_total{stage="snapshot"}[15m])) > 0
            unless sum by (table) (increase(streamred_snapshot_duration_seconds_count[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} cannot store snapshots, so a restart will replay more."

      - alert: StreamredNoBetterThanChance
        expr: |
          max by (table) (streamred_accuracy_ratio{predictor="reduct"})
            < max by (table) (streamred_accuracy_ratio{predictor="chance"}) + 0.02
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The reduct of {{ $labels.table }} predicts no better than chance."
