resources:
  - policy.yaml
