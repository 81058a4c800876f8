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
    reaper.cpu.limit.check/keep: "true"
  annotations:
    # The policies outlive an uninstall, so the pause switch and the budgets in this namespace must too.
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
