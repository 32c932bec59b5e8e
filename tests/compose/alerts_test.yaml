# For `promtool test rules`. In each case only some series should fire, and not too early.
rule_files: [../../compose/prometheus/alerts.yaml]
tests:
  - name: a source that fails, one that stops, and a slow one that is well
    input_series:
      - { series: 'poolstream_source_up{pool="fails", source="collector", machine="fails"}', values: 1x5 0x40 }
      - { series: 'poolstream_source_up{pool="stops", source="collector", machine="stops"}', values: 1x5 }
      - { series: 'poolstream_source_up{pool="well", source="queue", machine="well"}', values: 1 _x4 0 _x4 1 _x4 1 _x4 1 _x4 1 _x4 1 }
    alert_rule_test:
      - { alertname: PoolSilent, eval_time: 24m }
      - alertname: PoolSilent
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, pool: fails, source: collector }
            exp_annotations:
              summary: fails/collector is silent
              description: &silent No poll has arrived and succeeded for 20 minutes. The cause may be the pool, its producer or the pipeline.
          - exp_labels: { severity: critical, pool: stops, source: collector }
            exp_annotations: { summary: stops/collector is silent, description: *silent }

  - name: nothing has ever arrived
    alert_rule_test:
      - alertname: PoolSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Every source is silent, description: *silent }

  - name: a flocking schedd's storm is one alert, and old holds are none
    input_series:
      - { series: 'htcondor_schedd_jobs{pool="north", machine="ap1", status="held"}', values: 5x20 305x40 }
      - { series: 'htcondor_schedd_jobs{pool="south", machine="ap1", status="held"}', values: 5x20 305x40 }
      - { series: 'htcondor_schedd_jobs{pool="north", machine="ap2", status="held"}', values: 9000+1x60 }
      - { series: 'htcondor_schedd_jobs{pool="north", machine="ap2", status="idle"}', values: 0+500x60 }
    alert_rule_test:
      - alertname: HoldStorm
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, machine: ap1 }
            exp_annotations:
              summary: ap1 holds 300 more jobs than within the last 15 minutes
              description: The jobs dashboard has the reasons.
      - { alertname: HoldStorm, eval_time: 45m }

  - name: a black hole that two schedds see, and then a batch that fails everywhere
    interval: 5m
    input_series:
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep1", schedd="ap1"}', values: 2 15 15 15 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep1", schedd="ap2"}', values: 2 15 15 15 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep2", schedd="ap1"}', values: 1 1 1 30 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep3", schedd="ap1"}', values: 1 1 1 30 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep4", schedd="ap1"}', values: 1 1 1 30 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep5", schedd="ap1"}', values: 1 1 1 30 }
      - { series: 'htcondor_host_fast_failures{pool="north", host="ep6", schedd="ap1"}', values: 1 1 1 30 }
    alert_rule_test:
      - { alertname: BlackHoleHost, eval_time: 4m }
      - alertname: BlackHoleHost
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, host: ep1 }
            exp_annotations:
              summary: 30 jobs failed at once on ep1 in ten minutes
              description: That is over a fifth of its pool's fast failures. Look at the host, or drain it.
      - { alertname: BlackHoleHost, eval_time: 16m }

  - name: daemons
    input_series:
      - { series: 'htcondor_daemon_duty_cycle_ratio{pool="north", machine="ap1", daemon="schedd"}', values: 0.98x30 }
      - { series: 'htcondor_daemon_duty_cycle_ratio{pool="north", machine="ap2", daemon="schedd"}', values: 0.9x30 }
      - { series: 'htcondor_daemon_duty_cycle_ratio{pool="north", machine="cm", daemon="negotiator"}', values: 1x30 }
      - { series: 'htcondor_negotiator_cycle_duration_seconds{pool="north", machine="cm"}', values: 420x30 }
      - { series: 'htcondor_negotiator_cycle_duration_seconds{pool="south", machine="cm"}', values: 420x7 60x22 }
    alert_rule_test:
      - { alertname: ScheddSaturated, eval_time: 9m }
      - alertname: ScheddSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, machine: ap1 }
            exp_annotations:
              summary: ap1 is busy 98% of the time
              description: It will be slow to start jobs and to answer queries.
      - { alertname: SlowNegotiation, eval_time: 14m }
      - alertname: SlowNegotiation
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, machine: cm }
            exp_annotations:
              summary: A cycle of cm takes 7m 0s
              description: The pool dashboard shows which phase is slow.

  - name: a starved group, one that wants little, and one at its quota
    input_series:
      - { series: 'htcondor_group_usage{pool="north", negotiator="cm", group="starved"}', values: 10x40 }
      - { series: 'htcondor_group_quota{pool="north", negotiator="cm", group="starved"}', values: 100x40 }
      - { series: 'htcondor_group_demand{pool="north", negotiator="cm", group="starved"}', values: 500x40 }
      - { series: 'htcondor_group_usage{pool="north", negotiator="cm", group="modest"}', values: 10x40 }
      - { series: 'htcondor_group_quota{pool="north", negotiator="cm", group="modest"}', values: 100x40 }
      - { series: 'htcondor_group_demand{pool="north", negotiator="cm", group="modest"}', values: 12x40 }
      - { series: 'htcondor_group_usage{pool="north", negotiator="cm", group="full"}', values: 100x40 }
      - { series: 'htcondor_group_quota{pool="north", negotiator="cm", group="full"}', values: 100x40 }
      - { series: 'htcondor_group_demand{pool="north", negotiator="cm", group="full"}', values: 500x40 }
    alert_rule_test:
      - { alertname: GroupStarved, eval_time: 29m }
      - alertname: GroupStarved
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, negotiator: cm, group: starved }
            exp_annotations:
              summary: starved is starved in north
              description: It holds less than half of its quota, and less than half of what it asks for.

  - name: a stuck manager, one with long tasks, and one with short ones
    input_series:
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:1", project="stuck", owner="a", state="waiting"}', values: 9x30 }
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:1", project="stuck", owner="a", state="running"}', values: 0x30 }
      - { series: 'cctools_manager_task_events_rate_per_second{pool="north", machine="ap:1", event="done"}', values: 0x30 }
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:2", project="long", owner="a", state="waiting"}', values: 9x30 }
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:2", project="long", owner="a", state="running"}', values: 4x30 }
      - { series: 'cctools_manager_task_events_rate_per_second{pool="north", machine="ap:2", event="done"}', values: 0x30 }
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:3", project="short", owner="a", state="waiting"}', values: 9x30 }
      - { series: 'cctools_manager_tasks{pool="north", machine="ap:3", project="short", owner="a", state="running"}', values: 0x30 }
      - { series: 'cctools_manager_task_events_rate_per_second{pool="north", machine="ap:3", event="done"}', values: 5x30 }
    alert_rule_test:
      - { alertname: ManagerStuck, eval_time: 14m }
      - alertname: ManagerStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, machine: "ap:1", project: stuck, owner: a }
            exp_annotations:
              summary: stuck has 9 tasks waiting, and none runs or ends
              description: The managers dashboard has the diagnoses.

  - name: two workers that are behind together, and one that catches up
    input_series:
      - { series: 'poolstream_consumer_lag{role="stream", machine="a", topic="raw"}', values: 300x20 }
      - { series: 'poolstream_consumer_lag{role="stream", machine="b", topic="raw"}', values: 300x20 }
      - { series: 'poolstream_consumer_lag{role="sink-otlp", machine="a", topic="metrics"}', values: 9000x7 0x12 }
    alert_rule_test:
      - { alertname: PipelineLag, eval_time: 9m }
      - alertname: PipelineLag
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, role: stream }
            exp_annotations:
              summary: stream is 600 messages behind
              description: Its /health and its log say what it waits for. If nothing, add a worker.

  - name: groups beside free cores that their jobs can't use, and one beside a few crumbs
    input_series:
      - { series: 'htcondor_pool_cores{pool="roomy", state="free"}', values: 40x70 }
      - { series: 'htcondor_group_usage{pool="roomy", negotiator="cm", group="gpu"}', values: 0x70 }
      - { series: 'htcondor_group_quota{pool="roomy", negotiator="cm", group="gpu"}', values: 100x70 }
      - { series: 'htcondor_group_demand{pool="roomy", negotiator="cm", group="gpu"}', values: 500x70 }
      - { series: 'htcondor_group_usage{pool="roomy", negotiator="cm", group="small"}', values: 0x70 }
      - { series: 'htcondor_group_quota{pool="roomy", negotiator="cm", group="small"}', values: 1000x70 }
      - { series: 'htcondor_group_demand{pool="roomy", negotiator="cm", group="small"}', values: 8x70 }
      - { series: 'htcondor_pool_cores{pool="full", state="free"}', values: 3x20 12 3x50 }
      - { series: 'htcondor_pool_cores{pool="full", state="claimed"}', values: 900x70 }
      - { series: 'htcondor_group_usage{pool="full", negotiator="cm", group="starved"}', values: 10x70 }
      - { series: 'htcondor_group_quota{pool="full", negotiator="cm", group="starved"}', values: 100x70 }
      - { series: 'htcondor_group_demand{pool="full", negotiator="cm", group="starved"}', values: 500x70 }
    alert_rule_test:
      - alertname: GroupStarved
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, pool: full, negotiator: cm, group: starved }
            exp_annotations:
              summary: starved is starved in full
              description: It holds less than half of its quota, and less than half of what it asks for.

  - name: a schedd that hangs, one whose history alone fails, one that misses a poll, and one that is taken off the list
    interval: 5m
    input_series:
      - { series: 'poolstream_schedd_up{pool="north", source="queue", schedd="hangs"}', values: 1 0x12 }
      - { series: 'poolstream_schedd_up{pool="north", source="queue", schedd="half"}', values: 1x13 }
      - { series: 'poolstream_schedd_up{pool="north", source="history", schedd="half"}', values: 1 0x12 }
      - { series: 'poolstream_schedd_up{pool="north", source="queue", schedd="hiccup"}', values: 1 0 1x11 }
      - { series: 'poolstream_schedd_up{pool="north", source="queue", schedd="retired"}', values: 1 0 stale }
    alert_rule_test:
      - { alertname: ScheddDown, eval_time: 24m }
      - alertname: ScheddDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, pool: north, source: queue, schedd: hangs }
            exp_annotations:
              summary: The schedd hangs does not answer north/queue
              description: &down It hangs, is switched off or refuses the producer, whose log says which.
          - exp_labels: { severity: critical, pool: north, source: history, schedd: half }
            exp_annotations: { summary: The schedd half does not answer north/history, description: *down }

  - name: a pool's only schedd is saturated from the start, and each of its answers comes a minute late
    input_series:
      - series: 'poolstream_schedd_up{pool="north", source="queue", schedd="busy"}'
        values: &rested 0 _x4 0 _x4 0 _x5 1 _x3 0 _x4 0 _x4 0 _x6 1 _x2 0 _x4 0 _x4 0 _x5 1
      - { series: 'poolstream_source_up{pool="north", source="queue"}', values: *rested }
    alert_rule_test:
      - { alertname: ScheddDown, eval_time: 15m }
      - { alertname: ScheddDown, eval_time: 36m }
      - { alertname: PoolSilent, eval_time: 36m }
      - { alertname: ScheddDown, eval_time: 55m }

  - name: a schedd that leaves the collector, one that falls silent, one that is well, a visitor, and a collector that is down
    input_series:
      - { series: 'poolstream_source_up{pool="north", source="collector"}', values: 1x200 }
      - { series: 'htcondor_daemon_last_heard_seconds{pool="north", machine="off", daemon="schedd"}', values: 0+60x5 stale }
      - { series: 'htcondor_daemon_last_heard_seconds{pool="north", machine="hung", daemon="schedd"}', values: 0+60x5 300x14 stale }
      - { series: 'htcondor_daemon_last_heard_seconds{pool="north", machine="well", daemon="schedd"}', values: 0+60x200 }
      - { series: 'htcondor_daemon_last_heard_seconds{pool="north", machine="guest", daemon="schedd"}', values: 0+60x5 stale }
      - { series: 'htcondor_visitor_last_heard_seconds{pool="north", machine="guest", submitter="a"}', values: 0+60x5 stale }
      - { series: 'poolstream_source_up{pool="south", source="collector"}', values: 1x9 0x190 }
      - { series: 'htcondor_daemon_last_heard_seconds{pool="south", machine="unseen", daemon="schedd"}', values: 0+60x5 300x3 }
    alert_rule_test:
      - { alertname: ScheddSilent, eval_time: 26m }
      - alertname: ScheddSilent
        eval_time: 27m
        exp_alerts: &silent_schedds
          - exp_labels: { severity: critical, pool: north, machine: "off" }
            exp_annotations:
              summary: The schedd off has stopped reporting to north
              description: &left Its ad has left the collector, or is not renewed. If it is gone for good, this ends after a day.
          - exp_labels: { severity: critical, pool: north, machine: hung }
            exp_annotations: { summary: The schedd hung has stopped reporting to north, description: *left }
      - { alertname: ScheddSilent, eval_time: 3h, exp_alerts: *silent_schedds }

  - name: one of two catalogs is down
    input_series:
      - { series: 'poolstream_catalog_up{pool="north", source="catalog", catalog="http://a:9097"}', values: 1 0x30 }
      - { series: 'poolstream_catalog_up{pool="north", source="catalog", catalog="http://b:9097"}', values: 1 0x5 1x25 }
    alert_rule_test:
      - { alertname: CatalogDown, eval_time: 15m }
      - alertname: CatalogDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, catalog: "http://a:9097" }
            exp_annotations:
              summary: The catalog http://a:9097 of north does not answer
              description: Managers that report only to it are missing. The producer's log says why.

  - name: a site that loses much of its work, one that is just large, one that is small, and a pool without sites
    interval: 5m
    input_series:
      - { series: 'htcondor_attempts_lost_time_rate_per_second{pool="north", site="east", cause="StartdShutdown"}', values: 20x12 }
      - { series: 'htcondor_attempts_lost_time_rate_per_second{pool="north", site="east", cause="NoRecord"}', values: 20x12 }
      - { series: 'htcondor_attempts_core_time_rate_per_second{pool="north", site="east"}', values: 100x12 }
      - { series: 'htcondor_attempts_lost_time_rate_per_second{pool="north", site="large", cause="NoRecord"}', values: 40x12 }
      - { series: 'htcondor_attempts_core_time_rate_per_second{pool="north", site="large"}', values: 1000x12 }
      - { series: 'htcondor_attempts_lost_time_rate_per_second{pool="north", site="small", cause="NoRecord"}', values: 4x12 }
      - { series: 'htcondor_attempts_core_time_rate_per_second{pool="north", site="small"}', values: 4x12 }
      - { series: 'htcondor_attempts_lost_time_rate_per_second{pool="south", site="unknown", cause="NoRecord"}', values: 30x12 }
      - { series: 'htcondor_attempts_core_time_rate_per_second{pool="south", site="unknown"}', values: 30x12 }
    alert_rule_test:
      - { alertname: SiteLosesWork, eval_time: 25m }
      - alertname: SiteLosesWork
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, site: east }
            exp_annotations:
              summary: The site east of north loses the work of 40 cores
              description: &loses That is over a quarter of its attempts' time. The jobs dashboard has the causes.
          - exp_labels: { severity: warning, pool: south, site: unknown }
            exp_annotations: { summary: The site unknown of south loses the work of 30 cores, description: *loses }

  - name: a host that keeps losing work, one that loses its share, and one eviction of a long attempt
    interval: 5m
    input_series:
      - { series: 'htcondor_host_lost_time_rate_per_second{pool="north", host="ep1"}', values: 32x12 }
      - { series: 'htcondor_host_lost_time_rate_per_second{pool="north", host="ep2"}', values: 5x12 }
      - { series: 'htcondor_host_lost_time_rate_per_second{pool="south", host="ep3"}', values: 900 900 0 }
    alert_rule_test:
      - { alertname: HostLosesWork, eval_time: 25m }
      - alertname: HostLosesWork
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, host: ep1 }
            exp_annotations:
              summary: ep1 loses the work of 32 cores
              description: That is over a fifth of its pool's loss. Look at the host, or drain it.

  - name: an endpoint that fails for two schedds, one that seldom does, and one burst
    interval: 5m
    input_series:
      - { series: 'htcondor_transfers_failed{pool="north", endpoint="cache1", schedd="ap1"}', values: 15x6 }
      - { series: 'htcondor_transfers_failed{pool="north", endpoint="cache1", schedd="ap2"}', values: 15x6 }
      - { series: 'htcondor_transfers_failed{pool="north", endpoint="cache2"}', values: 3x6 }
      - { series: 'htcondor_transfers_failed{pool="north", endpoint="cache3"}', values: 500 500 0 }
    alert_rule_test:
      - { alertname: TransfersFailing, eval_time: 9m }
      - alertname: TransfersFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, pool: north, endpoint: cache1 }
            exp_annotations:
              summary: 30 transfers with cache1 failed in ten minutes
              description: The transfer documents have the errors.
