# Replaces the stuck pods of a namespace, and leaves those that are only busy. It starts as a dry run:
# after a week, review what it found with `kubectl get crr -A`, then set dryRun to false.
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: CpuReaperPolicy
metadata:
  name: runaways
spec:
  # A hot pod that is working, is only a suspect, or cannot be diagnosed is held and reported.
  onlyIfStuck: true
  dryRun: true
  podSelector: {}
  thresholdPercent: 90
  # One stuck thread uses one core at most, which is only half of a limit of 2. This catches it
  # under any limit, or none.
  thresholdCpu: 900m
  # One long computation looks like a loop, so this must be longer than the longest.
  forSeconds: 600
  # Use above a request is normal, so thresholdPercent applies only to limits.
  requireLimits: true
  # An idle sidecar's limit must not hide a pinned container.
  scope: Container
  startupGraceSeconds: 300
  # No controller brings an unowned pod back, and a Job is meant to work flat out.
  spare: [Unowned, Job, LastReady]
  budget:
    cooldownSeconds: 300
    maxPerHour: 10
    # When most replicas are hot and not stuck, the cause is load, and a restart makes it worse.
    maxHotPercent: 50
