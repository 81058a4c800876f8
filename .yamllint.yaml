extends: default
ignore:
  - target/
  # Go templates, which helm lint checks.
  - manifests/chart/templates/
rules:
  document-start: disable
  indentation:
    indent-sequences: whatever
  line-length:
    max: 120
    ignore: ["crd.yaml", "manifests/base/", "manifests/components/"]
