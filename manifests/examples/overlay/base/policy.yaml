apiVersion: reaper.cpu.limit.check/v1alpha1
kind: CpuReaperPolicy
metadata:
  name: web
spec:
  dryRun: true
  podSelector:
    matchLabels:
      app: web
  requireLimits: true
  scope: Container
  containers:
    - name: app
      thresholdPercent: 100
    - name: proxy
      ignore: true
  activeWindows:
    - name: office
      days: [Mon, Tue, Wed, Thu, Fri]
      begin: "09:00"
      end: "17:00"
      timeZone: Europe/Berlin
