# No batching, queue or retries: the sink hears Prometheus's own verdict on each request, and holds what was not taken.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318

exporters:
  otlp_http:
    endpoint: http://prometheus:9090/api/v1/otlp
    timeout: 25s  # less than the sink's
    sending_queue: { enabled: false }
    retry_on_failure: { enabled: false }

service:
  telemetry:
    metrics: { level: none }
  pipelines:
    metrics:
      receivers: [otlp]
      exporters: [otlp_http]
