# Everything on one host, with a demo feed. Nothing here has TLS, and only Grafana has a password, so all ports are
# on loopback. See docs/deploying.md.
name: poolstream

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }  # it rotates

x-check: &check
  interval: 15s
  timeout: 15s
  retries: 4
  start_period: 5m

x-poolstream: &poolstream
  <<: *service
  build: { context: .., dockerfile: compose/Dockerfile }
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # The producer raises its soft limit by itself. It needs some open files for each source.
  ulimits:
    nofile: { soft: 1024, hard: 65536 }
  stop_grace_period: 1m
  volumes: ["./config:/etc/poolstream:ro"]
  depends_on:
    topics: { condition: service_completed_successfully }

x-role: &role
  <<: *poolstream
  healthcheck:
    <<: *check
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/health')"]

services:
  topics:
    <<: *poolstream
    command: [topics, create, site.toml]
    restart: "no"
    depends_on:
      kafka: { condition: service_healthy }

  produce:
    <<: *role
    command: [produce, site.toml, --health, "8080"]
    volumes: ["./config:/etc/poolstream:ro", "producer:/var/lib/poolstream", "demo:/var/lib/poolstream-demo:ro"]

  # A worker's own metrics are named after its host, which would otherwise change with each container.
  stream:
    <<: *role
    hostname: stream
    command: [stream, site.toml, --health, "8080"]

  # The sinks need not wait for their stores: they hold their data until it is taken.
  sink-opensearch:
    <<: *role
    hostname: sink-opensearch
    command: [sink, opensearch, site.toml, --health, "8080"]

  sink-archive:
    <<: *role
    hostname: sink-archive
    command: [sink, archive, site.toml, --health, "8080"]
    volumes: ["./config:/etc/poolstream:ro", "archive:/var/lib/poolstream-archive"]

  sink-otlp:
    <<: *role
    hostname: sink-otlp
    command: [sink, otlp, site.toml, --health, "8080"]

  demo:
    <<: *role
    entrypoint: [python, -m, compose.demo.feed]
    command: [site.toml, /var/lib/poolstream-demo, --health, "8080"]
    environment: { PYTHONPATH: /opt/demo }
    volumes: ["./config:/etc/poolstream:ro", "demo:/var/lib/poolstream-demo"]

  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  opensearch:
    <<: *service
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms${OPENSEARCH_HEAP:-1g} -Xmx${OPENSEARCH_HEAP:-1g}
    ulimits:
      nofile: { soft: 65536, hard: 65536 }
    ports: ["127.0.0.1:9200:9200"]
    volumes: ["opensearch:/usr/share/opensearch/data"]
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]

  opensearch-dashboards:
    <<: *service
    image: opensearchproject/opensearch-dashboards:3.5.0
    ports: ["127.0.0.1:5601:5601"]
    environment:
      OPENSEARCH_HOSTS: '["http://opensearch:9200"]'
      DISABLE_SECURITY_DASHBOARDS_PLUGIN: "true"
    depends_on:
      opensearch: { condition: service_healthy }
    healthcheck:
      <<: *check
      test: [CMD, curl, -fsS, -o, /dev/null, "http://127.0.0.1:5601/api/status"]

  # It leaves alone the patterns that are there already.
  index-patterns:
    <<: *service
    image: opensearchproject/opensearch-dashboards:3.5.0
    restart: "no"
    entrypoint: [curl, -fsS, --retry, "5", -H, "osd-xsrf: true", -F, file=@/index-patterns.ndjson]
    command: ["http://opensearch-dashboards:5601/api/saved_objects/_import"]
    volumes: ["./index-patterns.ndjson:/index-patterns.ndjson:ro"]
    depends_on:
      opensearch-dashboards: { condition: service_healthy }

  otelcol:
    <<: *service
    build:
      # The Collector's image has no program that a health check could run.
      dockerfile_inline: |
        FROM otel/opentelemetry-collector:0.165.0
        COPY --from=busybox:1.37.0-musl /bin/busybox /bin/busybox
    command: [--config=/etc/otelcol.yaml]
    ports: ["127.0.0.1:4318:4318"]
    volumes: ["./otelcol.yaml:/etc/otelcol.yaml:ro"]
    healthcheck:
      <<: *check
      test: [CMD, /bin/busybox, nc, -z, 127.0.0.1, "4318"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.7
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
      - --query.lookback-delta=11m  # with the default, a queue's series would flicker between polls
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *check
      test: [CMD, promtool, check, ready, "--url=http://127.0.0.1:9090"]

  grafana:
    <<: *service
    build:
      # With the plugin in the image, Grafana fetches nothing while it runs.
      dockerfile_inline: |
        FROM grafana/grafana:13.2.2
        USER root
        ENV GF_PATHS_PLUGINS=/opt/grafana-plugins
        RUN mkdir /opt/grafana-plugins \
            && grafana cli --pluginsDir /opt/grafana-plugins plugins install grafana-opensearch-datasource 2.34.4 \
            && chown -R 472:0 /opt/grafana-plugins
        USER 472
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # to view
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/site.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  archive:
  demo:
  grafana:
  kafka:
  opensearch:
  producer:
  prometheus:
