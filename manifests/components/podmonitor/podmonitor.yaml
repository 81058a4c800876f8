# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: cpu-reaper
  podMetricsEndpoints:
    - port: http
      interval: "30s"
      # namespace and pod name the measured pod, not the agent's own.
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        - action: labeldrop
          regex: container
