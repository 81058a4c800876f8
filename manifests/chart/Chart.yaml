apiVersion: v2
name: cpu-reaper
description: A node agent that reaps pods stuck at their CPU limit
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
dependencies:
  - name: crd
    version: 0.2.0
    condition: crd.install
