# Each kind of dependency gets one pull request a week. A major update of a crate gets its own.
version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      crates: {update-types: [minor, patch]}
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: weekly}
    groups:
      actions: {patterns: ["*"]}
  - package-ecosystem: pip
    directory: /scripts
    schedule: {interval: weekly}
    groups:
      python: {patterns: ["*"]}
