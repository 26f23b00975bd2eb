# Alerts for Sluice. Name this file in Prometheus's rule_files, or make its groups the
# spec of a PrometheusRule. Each cluster or region must have a job label of its own.
groups:
  - name: sluice
    rules:
      - alert: SluiceNodeDown
        expr: up == 0 and on (job) count by (job) (last_over_time(sluice_build_info[1d]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: SluiceNoLeader
        expr: count by (job) (max by (job, shard) (sluice_raft_has_leader) == 0)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards have no leader, so their keys get no decisions."

      - alert: SluiceReplicaDown
        expr: count by (job, node) (sluice_raft_replica_up == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The replicas on {{ $labels.node }} are down. One more failure may stop their shards."

      - alert: SluiceReplicaLagging
        expr: max by (job, node) (sluice_raft_replica_lag_entries and sluice_raft_replica_up == 1) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is {{ $value }} log entries behind. Its disk or network is too slow."

      # A failover may leave a few calls undecided, and is over before this fires.
      - alert: SluiceUndecidedCalls
        expr: sum by (job) (rate(sluice_undecided_calls_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Calls keep failing for want of a leader or a working disk."

      - alert: SluiceGatewayUndecided
        expr: |
          sum by (job, policy, on_failure) (rate(sluice_forward_auth_undecided_total[2m])) > 0
          or sum by (job, policy, on_failure) (rate(sluice_envoy_undecided_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The policy {{ $labels.policy }} gets no decisions in time, and fails {{ $labels.on_failure }}."

      - alert: SluiceProxyMisconfigured
        expr: sum by (job, cause) (rate(sluice_forward_auth_errors_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A proxy's requests fail because of its {{ $labels.cause }}. Sluice's log says more."

      - alert: SluiceDiskFailing
        expr: sluice_disk_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} has failed or does not answer."

      - alert: SluiceMemoryFilling
        expr: sluice_key_memory_bytes / sluice_key_memory_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys take {{ $value | humanizePercentage }} of --max-memory on {{ $labels.instance }}."

      - alert: SluiceMemoryFull
        expr: rate(sluice_shared_decisions_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Memory is full on {{ $labels.instance }}, so new subjects share limiters."

      - alert: SluiceRefusingConnections
        expr: rate(sluice_rejected_connections_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has reached --max-clients."

      - alert: SluiceFileRefused
        expr: sluice_files_refused == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An edit of the {{ $labels.files }} has not applied on {{ $labels.instance }}, which would not start again."

      - alert: SluiceLimitsDiffer
        expr: |
          count by (job) (count by (job, digest) (sluice_policy_file_info)) > 1
          or count by (job) (count by (job, digest) (sluice_envoy_config_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The nodes have different files of policies or of Envoy's limits."

      - alert: SluiceCertificateExpiring
        expr: sluice_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "One of the {{ $labels.files }} of {{ $labels.instance }} expires within a week."

      - alert: SluiceClockOff
        expr: max by (job, instance) (abs(sluice_clock_offset_seconds)) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, the wall clock is {{ $value }} s from the time that Sluice goes by."

      - alert: SluiceRegionLagging
        expr: max by (job, region) (sluice_region_lag_seconds) > 10
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Usage does not reach {{ $labels.region }}, so global limits admit too much."

      - alert: SluiceRegionsDiffer
        expr: sum by (job, region) (rate(sluice_region_unshared_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.region }} lacks a global limit, which therefore holds in each region by itself."

      - alert: SluiceEnvoyOverLimit
        expr: |
          sum by (job, domain, descriptor) (rate(sluice_envoy_over_limit_total[5m]) - rate(sluice_envoy_shadow_mode_total[5m]))
          / sum by (job, domain, descriptor) (rate(sluice_envoy_hits_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the hits on {{ $labels.descriptor }} in {{ $labels.domain }} are over the limit."

      - alert: SluiceDecisionLogDropping
        expr: rate(sluice_decision_log_dropped_total[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps dropping events of its decision log. Check its disk, or look for a flood."
