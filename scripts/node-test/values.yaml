fullnameOverride: reroll
image:
  repository: localhost/reroll
  tag: test
  pullPolicy: Never
config:
  haltOnFailure: true
  # Always open. It can be read only if the image knows the time zones.
  window: 00:00-24:00 Europe/Berlin
userRoles:
  enabled: true
reloader:
  enableHA: true
  rbac:
    evict: true
  deployment:
    replicas: 2
    readinessProbe:
      periodSeconds: 2
