# Windows are long, so that no test meets the end of one.
domain: edge
descriptors:
  - key: user
    rate_limit:
      name: per_user
      unit: year
      requests_per_unit: 3
  - key: user
    value: banned
    rate_limit: {unit: year, requests_per_unit: 0}
  - key: user
    value: staff
    rate_limit: {unlimited: true}
  - key: user
    value: friend
  - key: tenant
    detailed_metric: true
    rate_limit: {unit: year, requests_per_unit: 10}
    descriptors:
      - key: path
        value: /files/*
        share_threshold: true
        rate_limit: {unit: year, requests_per_unit: 2}
      - key: path
        value: /*/edit
        rate_limit: {unit: year, requests_per_unit: 4}
      - key: path
        value: /files/big
        rate_limit: {unit: year, requests_per_unit: 1}
      - key: path
        rate_limit: {unit: year, requests_per_unit: 7}
  - key: trial
    shadow_mode: true
    rate_limit: {unit: year, requests_per_unit: 2}
  - key: vip
    rate_limit:
      replaces:
        - name: per_user
      unit: year
      requests_per_unit: 50
  - key: tokens
    count_denied: true
    rate_limit: {unit: year, requests_per_unit: 100}
  - key: model
    quota_mode: true
    rate_limit: {unit: year, requests_per_unit: 1}
