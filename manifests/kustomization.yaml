resources:
  - base
