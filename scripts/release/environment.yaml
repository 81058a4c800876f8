# The tools that these scripts need. The release workflow and tests/release both install this list with micromamba.
name: release
channels: [conda-forge]
dependencies:
  - cosign=3.0
  - crane=0.21
  - jq=1
  - kubernetes-helm=4
  - syft=1.44
