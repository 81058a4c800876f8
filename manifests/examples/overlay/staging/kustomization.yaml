# Changes one container and adds one window, leaving the other entries as they are.
resources:
  - ../base
# Without this schema Kustomize replaces whole lists. It stands in for the built-in one, so keep
# policies in a kustomization of their own.
openapi:
  path: openapi.json
patches:
  - patch: |
      apiVersion: reaper.cpu.limit.check/v1alpha1
      kind: CpuReaperPolicy
      metadata:
        name: web
      spec:
        containers:
          - name: app
            thresholdPercent: 90
        activeWindows:
          - name: weekend
            days: [Sat, Sun]
