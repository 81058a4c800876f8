# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
resources:
  - crd.yaml
  - namespace.yaml
  - keep.yaml
  - agent.yaml
