"""What the agent costs, beside its peer and the floor. docs/reference/performance.md has the figures and the method.

CPU includes every thread and child. The agent is scraped with gzip, and its probes run. Calm pods and the scale are
measured from the agents' second minute on. A hot pod's figure is a quarter of what four cost, so it includes a quarter
of listing the node's processes. The tenants' inputs that need no API server run under `run --from`.
"""
