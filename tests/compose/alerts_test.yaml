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
