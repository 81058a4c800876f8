# A cautious policy for every pod of a namespace. It starts as a dry run: read its WouldReap Events
# for a week, then set dryRun to false.
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: CpuReaperPolicy
metadata:
  name: runaways
spec:
  dryRun: true
  podSelector: {}
  thresholdPercent: 100
  forSeconds: 600
  # Use above a request is normal, so judge only what has a limit.
  requireLimits: true
  # An idle sidecar's limit must not hide a pinned container.
  scope: Container
  startupGraceSeconds: 300
  allowPodOverrides: true
  # No controller brings an unowned pod back, and a Job is meant to work flat out.
  spare: [Unowned, Job, LastReady]
  budget:
    cooldownSeconds: 300
    maxPerHour: 10
    # When most replicas are hot, the cause is load, and a restart makes it worse.
    maxHotPercent: 50
