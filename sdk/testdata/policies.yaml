policies:
  free:
    limits: [2/h]
    overrides:
      "ip:10.9.0.0/16": unlimited
  pair:
    limits: {hourly: 2/h, daily: 24/d}
  strict:
    limits: [2/h]
    on_failure: closed
  trial:
    limits: [1/h]
    shadow: true
  llm:
    limits:
      rpm: 60/h
      tpm: {rule: 1000/d, unit: tokens}
      streams: {concurrent: 1}
    plans:
      pro: {rpm: 600/h}
