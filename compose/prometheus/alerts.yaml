# For the default packs, under the names that Prometheus 3 gives them by default. The thresholds are starting points.
groups:
  - name: poolstream
    interval: 1m
    rules:
      # A source whose polls fail, one that has stopped within the last day, or no source at all.
      # A saturated schedd is asked only every fourth poll. If it is a pool's only one, the other three fail.
      - alert: PoolSilent
        expr: |
          group by (pool, source) (present_over_time(poolstream_source_up[1d]))
            unless on (pool, source) max_over_time(poolstream_source_up[15m]) == 1
            unless on (pool, source) max_over_time(poolstream_schedd_up[25m]) == 1
          or absent_over_time(poolstream_source_up[1d])
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ with $labels.pool }}{{ . }}/{{ $labels.source }}{{ else }}Every source{{ end }} is silent'
          description: No poll has arrived and succeeded for 20 minutes. The cause may be the pool, its producer or the pipeline.

      # `for` outlasts the three polls for which a saturated schedd is left alone. Raise it with schedds.interval.
      - alert: ScheddDown
        expr: max by (pool, source, schedd) (last_over_time(poolstream_schedd_up[11m])) == 0
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: 'The schedd {{ $labels.schedd }} does not answer {{ $labels.pool }}/{{ $labels.source }}'
          description: It hangs, is switched off or refuses the producer, whose log says which.

      # This needs only the collector, and holds back while that is down. A schedd that flocks here may leave.
      - alert: ScheddSilent
        expr: |
          time() - max by (pool, machine) (max_over_time(htcondor_daemon_last_heard_seconds{daemon="schedd"}[1d])) > 660
            unless on (pool, machine) present_over_time(htcondor_visitor_last_heard_seconds[2d])
            and on (pool) max_over_time(poolstream_source_up{source="collector"}[11m]) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The schedd {{ $labels.machine }} has stopped reporting to {{ $labels.pool }}'
          description: Its ad has left the collector, or is not renewed. If it is gone for good, this ends after a day.

      - alert: CatalogDown
        expr: max by (pool, catalog) (last_over_time(poolstream_catalog_up[11m])) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The catalog {{ $labels.catalog }} of {{ $labels.pool }} does not answer'
          description: Managers that report only to it are missing. The producer's log says why.

      # A schedd that flocks reports to several pools, so its alerts have no pool.
      - alert: HoldStorm
        expr: |
          max by (machine) (
            htcondor_schedd_jobs{status="held"} - min_over_time(htcondor_schedd_jobs{status="held"}[15m])
          ) > 100
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.machine }} holds {{ $value }} more jobs than within the last 15 minutes'
          description: The jobs dashboard has the reasons.

      # A user's broken jobs fail on every host, so the host must also stand out from its pool.
      - alert: BlackHoleHost
        expr: |
          sum by (pool, host) (last_over_time(htcondor_host_fast_failures[11m])) >= 20
            > on (pool) group_left 0.2 * sum by (pool) (last_over_time(htcondor_host_fast_failures[11m]))
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} jobs failed at once on {{ $labels.host }} in ten minutes'
          description: That is over a fifth of its pool's fast failures. Look at the host, or drain it.

      # Some loss is the price of preemption, so it must be large, and a large share of the site's work.
      - alert: SiteLosesWork
        expr: |
          sum by (pool, site) (last_over_time(htcondor_attempts_lost_time_rate_per_second[11m])) > 10
            > 0.25 * sum by (pool, site) (last_over_time(htcondor_attempts_core_time_rate_per_second[11m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'The site {{ $labels.site }} of {{ $labels.pool }} loses the work of {{ $value | printf "%.0f" }} cores'
          description: That is over a quarter of its attempts' time. The jobs dashboard has the causes.

      # One eviction of a long attempt is over in ten minutes, so `for` passes over it.
      - alert: HostLosesWork
        expr: |
          sum by (pool, host) (last_over_time(htcondor_host_lost_time_rate_per_second[11m])) > 4
            > on (pool) group_left 0.2 * sum by (pool) (last_over_time(htcondor_host_lost_time_rate_per_second[11m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.host }} loses the work of {{ $value | printf "%.0f" }} cores'
          description: That is over a fifth of its pool's loss. Look at the host, or drain it.

      - alert: TransfersFailing
        expr: sum by (pool, endpoint) (last_over_time(htcondor_transfers_failed[11m])) >= 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} transfers with {{ $labels.endpoint }} failed in ten minutes'
          description: The transfer documents have the errors.

      - alert: ScheddSaturated
        expr: max by (machine) (htcondor_daemon_duty_cycle_ratio{daemon="schedd"}) > 0.95
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.machine }} is busy {{ $value | humanizePercentage }} of the time'
          description: It will be slow to start jobs and to answer queries.

      - alert: SlowNegotiation
        expr: max by (pool, machine) (htcondor_negotiator_cycle_duration_seconds) > 300
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A cycle of {{ $labels.machine }} takes {{ $value | humanizeDuration }}'
          description: The pool dashboard shows which phase is slow.

      # A group under its quota is offered the free cores. So if a tenth of its due is free, its jobs can't use them.
      - alert: GroupStarved
        expr: |
          max by (pool, negotiator, group) (
            htcondor_group_usage{group!="<none>"} < 0.5 * htcondor_group_quota < 0.5 * htcondor_group_demand
          )
          unless on (pool, negotiator, group) (
            0.1 * (htcondor_group_quota < htcondor_group_demand or htcondor_group_demand)
              <= on (pool) group_left sum by (pool) (avg_over_time(htcondor_pool_cores{state="free"}[10m]))
          )
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.group }} is starved in {{ $labels.pool }}'
          description: It holds less than half of its quota, and less than half of what it asks for.

      # Long tasks finish seldom, and short ones are seldom seen running, so it takes both signs.
      - alert: ManagerStuck
        expr: |
          max by (pool, machine, project, owner) (cctools_manager_tasks{state="waiting"}) > 0
            and on (pool, machine) cctools_manager_tasks{state="running"} == 0
            unless on (pool, machine) cctools_manager_task_events_rate_per_second{event="done"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.project }} has {{ $value }} tasks waiting, and none runs or ends'
          description: The managers dashboard has the diagnoses.

      - alert: PipelineLag
        expr: sum by (role) (poolstream_consumer_lag) > 500
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.role }} is {{ $value }} messages behind'
          description: Its /health and its log say what it waits for. If nothing, add a worker.
