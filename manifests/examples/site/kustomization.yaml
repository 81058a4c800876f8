# An install with your own image, on some nodes only, with a dashboard ConfigMap.
resources:
  - ../../base
components:
  - ../../components/dashboards
images:
  - name: cpu-reaper
    # newName: YOUR-REGISTRY/cpu-reaper
    newTag: 0.2.0
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata:
        name: cpu-reaper
        namespace: cpu-reaper
      spec:
        template:
          spec:
            # This list replaces the default. null would tolerate nothing.
            tolerations:
              - key: dedicated
                operator: Exists
            # These entries are added. null removes one.
            nodeSelector:
              pool: web
