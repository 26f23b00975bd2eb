# For promtool test rules. Each test has a series that must fire its alert, beside
# others that must not. There is one sample a minute.
rule_files: [../../deploy/prometheus-rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="s", instance="a"}', values: 1 0x20}
      - {series: 'sluice_build_info{job="s", instance="a"}', values: 1 stale}
      - {series: 'up{job="s", instance="b"}', values: 1x20}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: SluiceNodeDown, eval_time: 0m}
      - alertname: SluiceNodeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: warning}
            exp_annotations: {summary: "a cannot be scraped."}

  - interval: 1m
    input_series:
      - {series: 'sluice_raft_has_leader{job="s", instance="a", shard="0"}', values: 1 0x20}
      - {series: 'sluice_raft_has_leader{job="s", instance="a", shard="1"}', values: 0x20}
      - {series: 'sluice_raft_has_leader{job="s", instance="b", shard="1"}', values: 1x20}
    alert_rule_test:
      - {alertname: SluiceNoLeader, eval_time: 0m}
      - alertname: SluiceNoLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: s, severity: critical}
            exp_annotations: {summary: "1 shards have no leader, so their keys get no decisions."}

  - interval: 1m
    input_series:
      - {series: 'sluice_raft_replica_up{job="s", node="c", shard="0"}', values: 1 0x20}
      - {series: 'sluice_raft_replica_up{job="s", node="c", shard="1"}', values: 1 0x20}
      - {series: 'sluice_raft_replica_up{job="s", node="restarted", shard="0"}', values: 1 1 1 1 0 0 1}
    alert_rule_test:
      - {alertname: SluiceReplicaDown, eval_time: 0m}
      - alertname: SluiceReplicaDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: s, node: c, severity: warning}
            exp_annotations: {summary: "The replicas on c are down. One more failure may stop their shards."}

  - interval: 1m
    input_series:
      - {series: 'sluice_raft_replica_lag_entries{job="s", node="slow"}', values: 0 9000x20}
      - {series: 'sluice_raft_replica_up{job="s", node="slow"}', values: 1x20}
      - {series: 'sluice_raft_replica_lag_entries{job="s", node="busy"}', values: 300x20}
      - {series: 'sluice_raft_replica_up{job="s", node="busy"}', values: 1x20}
      - {series: 'sluice_raft_replica_lag_entries{job="s", node="dead"}', values: 9000x20}
      - {series: 'sluice_raft_replica_up{job="s", node="dead"}', values: 0x20}
    alert_rule_test:
      - {alertname: SluiceReplicaLagging, eval_time: 0m}
      - alertname: SluiceReplicaLagging
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: s, node: slow, severity: warning}
            exp_annotations: {summary: "slow is 9000 log entries behind. Its disk or network is too slow."}

  - interval: 1m
    input_series:
      - {series: 'sluice_undecided_calls_total{job="s"}', values: 0+5x20}
      - {series: 'sluice_undecided_calls_total{job="one failover"}', values: 0 0 0 40x20}
    alert_rule_test:
      - {alertname: SluiceUndecidedCalls, eval_time: 0m}
      - alertname: SluiceUndecidedCalls
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: s, severity: critical}
            exp_annotations: {summary: "Calls keep failing for want of a leader or a working disk."}

  - interval: 1m
    input_series:
      - {series: 'sluice_forward_auth_undecided_total{job="s", policy="api", on_failure="open"}', values: 1+5x20}
      - {series: 'sluice_envoy_undecided_total{job="s", policy="api", on_failure="open"}', values: 1+5x20}
      - {series: 'sluice_envoy_undecided_total{job="s", policy="login", on_failure="closed"}', values: 7x20}
    alert_rule_test:
      - {alertname: SluiceGatewayUndecided, eval_time: 0m}
      - alertname: SluiceGatewayUndecided
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: s, policy: api, on_failure: open, severity: critical}
            exp_annotations: {summary: "The policy api gets no decisions in time, and fails open."}

  - interval: 1m
    input_series:
      - {series: 'sluice_forward_auth_errors_total{job="s", cause="credentials"}', values: 1+5x20}
      - {series: 'sluice_forward_auth_errors_total{job="s", cause="policy"}', values: 3x20}
    alert_rule_test:
      - {alertname: SluiceProxyMisconfigured, eval_time: 0m}
      - alertname: SluiceProxyMisconfigured
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: s, cause: credentials, severity: critical}
            exp_annotations: {summary: "A proxy's requests fail because of its credentials. Sluice's log says more."}

  - interval: 1m
    input_series:
      - {series: 'sluice_disk_failing{job="s", instance="a"}', values: 0 1x20}
      - {series: 'sluice_disk_failing{job="s", instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: SluiceDiskFailing, eval_time: 0m}
      - alertname: SluiceDiskFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: critical}
            exp_annotations: {summary: "The disk of a has failed or does not answer."}

  - interval: 1m
    input_series:
      - {series: 'sluice_key_memory_bytes{job="s", instance="a"}', values: 90x20}
      - {series: 'sluice_key_memory_limit_bytes{job="s", instance="a"}', values: 100x20}
      - {series: 'sluice_key_memory_bytes{job="s", instance="b"}', values: 70x20}
      - {series: 'sluice_key_memory_limit_bytes{job="s", instance="b"}', values: 100x20}
    alert_rule_test:
      - {alertname: SluiceMemoryFilling, eval_time: 0m}
      - alertname: SluiceMemoryFilling
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: warning}
            exp_annotations: {summary: "Keys take 90% of --max-memory on a."}

  - interval: 1m
    input_series:
      - {series: 'sluice_shared_decisions_total{job="s", instance="a"}', values: 0 0 9x20}
      - {series: 'sluice_shared_decisions_total{job="s", instance="b"}', values: 9x20}
    alert_rule_test:
      - {alertname: SluiceMemoryFull, eval_time: 0m}
      - alertname: SluiceMemoryFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: critical}
            exp_annotations: {summary: "Memory is full on a, so new subjects share limiters."}

  - interval: 1m
    input_series:
      - {series: 'sluice_rejected_connections_total{job="s", instance="a"}', values: 0 0 9x20}
      - {series: 'sluice_rejected_connections_total{job="s", instance="b"}', values: 9x20}
    alert_rule_test:
      - {alertname: SluiceRefusingConnections, eval_time: 0m}
      - alertname: SluiceRefusingConnections
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: warning}
            exp_annotations: {summary: "a has reached --max-clients."}

  - interval: 1m
    input_series:
      - {series: 'sluice_files_refused{job="s", instance="a", files="users"}', values: 0 1x20}
      - {series: 'sluice_files_refused{job="s", instance="a", files="certificates"}', values: 0 0 0 0 1 0}
    alert_rule_test:
      - {alertname: SluiceFileRefused, eval_time: 0m}
      - alertname: SluiceFileRefused
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: s, instance: a, files: users, severity: warning}
            exp_annotations: {summary: "An edit of the users has not applied on a, which would not start again."}

  - interval: 1m
    input_series:
      - {series: 'sluice_policy_file_info{job="s", instance="a", digest="1"}', values: 1x20}
      - {series: 'sluice_policy_file_info{job="s", instance="b", digest="2"}', values: 1x20}
      - {series: 'sluice_policy_file_info{job="other", instance="c", digest="3"}', values: 1x20}
      - {series: 'sluice_envoy_config_info{job="other", instance="c", digest="4"}', values: 1x20}
    alert_rule_test:
      - {alertname: SluiceLimitsDiffer, eval_time: 0m}
      - alertname: SluiceLimitsDiffer
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: s, severity: warning}
            exp_annotations: {summary: "The nodes have different files of policies or of Envoy's limits."}

  - interval: 1m
    input_series:
      - {series: 'sluice_certificate_expiry_timestamp_seconds{job="s", instance="a", files="certificates"}', values: 9000000 500000x20}
      - {series: 'sluice_certificate_expiry_timestamp_seconds{job="s", instance="b", files="certificates"}', values: 700000x20}
    alert_rule_test:
      - {alertname: SluiceCertificateExpiring, eval_time: 0m}
      - alertname: SluiceCertificateExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: s, instance: a, files: certificates, severity: warning}
            exp_annotations: {summary: "One of the certificates of a expires within a week."}

  - interval: 1m
    input_series:
      - {series: 'sluice_clock_offset_seconds{job="s", instance="a"}', values: -3x20}
      - {series: 'sluice_clock_offset_seconds{job="s", instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: SluiceClockOff, eval_time: 0m}
      - alertname: SluiceClockOff
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: warning}
            exp_annotations: {summary: "On a, the wall clock is 3 s from the time that Sluice goes by."}

  - interval: 1m
    input_series:
      - {series: 'sluice_region_lag_seconds{job="s", region="us"}', values: 0+60x20}
      - {series: 'sluice_region_lag_seconds{job="s", region="eu"}', values: 0.2x20}
    alert_rule_test:
      - {alertname: SluiceRegionLagging, eval_time: 0m}
      - alertname: SluiceRegionLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: s, region: us, severity: warning}
            exp_annotations: {summary: "Usage does not reach us, so global limits admit too much."}

  - interval: 1m
    input_series:
      - {series: 'sluice_region_unshared_total{job="s", region="us"}', values: 0+1x20}
      - {series: 'sluice_region_unshared_total{job="s", region="eu"}', values: 5x20}
    alert_rule_test:
      - {alertname: SluiceRegionsDiffer, eval_time: 0m}
      - alertname: SluiceRegionsDiffer
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: s, region: us, severity: warning}
            exp_annotations: {summary: "us lacks a global limit, which therefore holds in each region by itself."}

  - interval: 1m
    input_series:
      - {series: 'sluice_envoy_hits_total{job="s", domain="edge", descriptor="user"}', values: 0+100x30}
      - {series: 'sluice_envoy_over_limit_total{job="s", domain="edge", descriptor="user"}', values: 0+50x30}
      - {series: 'sluice_envoy_shadow_mode_total{job="s", domain="edge", descriptor="user"}', values: 0+0x30}
      - {series: 'sluice_envoy_hits_total{job="s", domain="edge", descriptor="trial"}', values: 0+100x30}
      - {series: 'sluice_envoy_over_limit_total{job="s", domain="edge", descriptor="trial"}', values: 0+50x30}
      - {series: 'sluice_envoy_shadow_mode_total{job="s", domain="edge", descriptor="trial"}', values: 0+50x30}
      - {series: 'sluice_envoy_hits_total{job="s", domain="edge", descriptor="calm"}', values: 0+100x30}
      - {series: 'sluice_envoy_over_limit_total{job="s", domain="edge", descriptor="calm"}', values: 0+5x30}
      - {series: 'sluice_envoy_shadow_mode_total{job="s", domain="edge", descriptor="calm"}', values: 0+0x30}
    alert_rule_test:
      - {alertname: SluiceEnvoyOverLimit, eval_time: 10m}
      - alertname: SluiceEnvoyOverLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: s, domain: edge, descriptor: user, severity: warning}
            exp_annotations: {summary: "50% of the hits on user in edge are over the limit."}

  - interval: 1m
    input_series:
      - {series: 'sluice_decision_log_dropped_total{job="s", instance="a"}', values: 0+10x20}
      - {series: 'sluice_decision_log_dropped_total{job="s", instance="once"}', values: 0 10x20}
    alert_rule_test:
      - {alertname: SluiceDecisionLogDropping, eval_time: 1m}
      - alertname: SluiceDecisionLogDropping
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: s, instance: a, severity: warning}
            exp_annotations: {summary: "a keeps dropping events of its decision log. Check its disk, or look for a flood."}
