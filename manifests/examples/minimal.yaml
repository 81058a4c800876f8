# Evicts a pod labelled app=web once it has been at its CPU limit for a minute.
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: CpuReaperPolicy
metadata:
  name: web
spec:
  podSelector:
    matchLabels:
      app: web
