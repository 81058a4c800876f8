# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    # The policies outlive an uninstall, so the pause switch and the budgets in this namespace must too.
    helm.sh/resource-policy: keep
