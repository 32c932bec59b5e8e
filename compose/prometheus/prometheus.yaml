# It scrapes nothing: points arrive over OTLP. To be told of alerts, add `alerting` with your Alertmanager.
rule_files: [alerts.yaml]

storage:
  tsdb:
    # How far back a replay, or a sink that was down, can write. Keep it above kafka.retention.raw.
    out_of_order_time_window: 30d
    retention: { time: 90d }
