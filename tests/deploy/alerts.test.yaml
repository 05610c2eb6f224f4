# For `promtool test rules`. In each case the table "good" must stay silent.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="streamred",instance="a"}', values: 1x20}
      - {series: 'up{job="streamred",instance="b"}', values: 1 1 0x18}
      - {series: 'streamred_table_state{table="good",state="running",instance="a"}', values: 0 0 0 1x17}
      - {series: 'streamred_table_state{table="good",state="running",instance="b"}', values: 1 1 stale}
      - {series: 'streamred_table_state{table="lost",state="running",instance="b"}', values: 1 1 stale}
      - {series: 'streamred_build_info{instance="a"}', values: 1x20}
      - {series: 'streamred_table_state{table="removed",state="running",instance="a"}', values: 1 1 stale}
      - {series: 'streamred_table_state{table="full",state="stopped",instance="a"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, table, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="StreamredTableStopped",table="full"}', value: 1}
      - expr: count by (alertname, table, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamredInstanceDown",instance="b"}', value: 1}
          - {labels: '{alertname="StreamredTableNotRunning",table="lost"}', value: 1}
          - {labels: '{alertname="StreamredTableStopped",table="full"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'up{job="streamred"}', values: 1x70}
      - {series: 'streamred_consumer_lag_records{table="good"}', values: 900000-10000x70}
      - {series: 'streamred_consumer_lag_records{table="bad"}', values: 0+2000x70}
      - {series: 'streamred_settings_pending{table="good"}', values: 0x50 1x20}
      - {series: 'streamred_settings_pending{table="bad"}', values: 1x70}
      - {series: 'streamred_objects{table="good"}', values: 80x70}
      - {series: 'streamred_objects{table="bad"}', values: 90x70}
      - {series: 'streamred_objects_limit{table="good"}', values: 100x70}
      - {series: 'streamred_objects_limit{table="bad"}', values: 100x70}
      - {series: 'streamred_objects_accepted_total{table="good"}', values: 0+100x70}
      - {series: 'streamred_objects_accepted_total{table="bad"}', values: 0x70}
      - {series: 'streamred_objects_rejected_total{table="good",reason="reversed"}', values: 0+1x70}
      - {series: 'streamred_objects_rejected_total{table="bad",reason="reversed"}', values: 0+1x70}
      - {series: 'streamred_errors_total{table="good",stage="snapshot"}', values: 0+1x70}
      - {series: 'streamred_errors_total{table="bad",stage="snapshot"}', values: 0+1x70}
      - {series: 'streamred_snapshot_duration_seconds_count{table="good"}', values: 0+1x70}
      - {series: 'streamred_snapshot_duration_seconds_count{table="bad"}', values: 3x70}
      - {series: 'streamred_accuracy_ratio{table="good",predictor="reduct"}', values: 0.8x70}
      - {series: 'streamred_accuracy_ratio{table="good",predictor="chance"}', values: 0.5x70}
      - {series: 'streamred_accuracy_ratio{table="bad",predictor="reduct"}', values: 0.5x70}
      - {series: 'streamred_accuracy_ratio{table="bad",predictor="chance"}', values: 0.5x70}
      - {series: 'streamred_config_last_reload_successful{instance="bad"}', values: 0x70}
      - {series: 'streamred_config_last_reload_successful{instance="good"}', values: 1x70}
    promql_expr_test:
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="StreamredReloadFailed"}', value: 1}
          - {labels: '{alertname="StreamredFallingBehind",table="bad"}', value: 1}
          - {labels: '{alertname="StreamredManyRejections",table="bad"}', value: 1}
          - {labels: '{alertname="StreamredNearlyFull",table="bad"}', value: 1}
          - {labels: '{alertname="StreamredNoBetterThanChance",table="bad"}', value: 1}
          - {labels: '{alertname="StreamredSettingsPending",table="bad"}', value: 1}
          - {labels: '{alertname="StreamredSnapshotsFailing",table="bad"}', value: 1}
