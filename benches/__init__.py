"""What the agent costs, beside its peer and the floor. docs/performance.md has the method."""
