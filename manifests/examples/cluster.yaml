# Finds the stuck pods of the whole cluster, and leaves those that are only busy. It starts as a dry run:
# after a week, review what it found with `kubectl get crr -A`, then set dryRun to false.
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: ClusterCpuReaperPolicy
metadata:
  name: stuck-pods
spec:
  # Every namespace but kube-system and the agents' own.
  namespaceSelector: {}
  podSelector: {}
  onlyIfStuck: true
  dryRun: true
  # Hot is 90% of a container's limit, or nearly a whole core under any limit or none.
  thresholdPercent: 90
  thresholdCpu: 900m
  requireLimits: true
  scope: Container
  # One long computation looks like a loop, so this must be longer than the longest.
  forSeconds: 600
  # No controller brings an unowned pod back, and a Job is meant to work flat out.
  spare: [Unowned, Job, LastReady]
