policies:
  key:
    limits:
      rpm: 60/m
      tpm: {rule: 2000/m, unit: tokens}
      streams: {concurrent: 2}
    plans:
      pro: {rpm: 600/m, tpm: 200000/m, streams: 50}
  org:
    limits:
      budget: {rule: fixed:5000000/month, unit: microdollars}
  model:
    limits:
      tpm: {rule: 10000000/m, unit: tokens}
