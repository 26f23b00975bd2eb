apiVersion: v2
name: sluice
description: A cluster of Sluice, the rate-limiter datastore that speaks the Redis protocol
type: application
version: 0.1.0
