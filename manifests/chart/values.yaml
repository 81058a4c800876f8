# Where the agents run. The chart makes and labels this namespace, unless the release is stored in
# it or createNamespace is false. Uninstalling keeps it, with the pause switch and the budgets.
namespace: cpu-reaper
createNamespace: true

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: cpu-reaper
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Treat every policy as a dry run.
dryRun: false
sampleInterval: 1s
# text or json.
logFormat: json
logLevel: info
port: 9479
# Where the node mounts its cgroups.
cgroupRoot: /sys/fs/cgroup

diagnosis:
  # Mounts the node's /proc read-only, to tell stuck pods from busy ones. Without it, onlyIfStuck reaps nothing.
  enabled: true

# docs/performance.md has the measurements. There is no CPU limit, as throttling would delay samples.
resources:
  requests:
    cpu: 5m
    memory: 16Mi
  limits:
    memory: 128Mi

# A list replaces this one; [] tolerates nothing.
tolerations:
  - operator: Exists
# Entries are added to these; null removes one.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
podLabels: {}
podAnnotations: {}
# Empty makes and uses the class cpu-reaper, which ranks just below the system's own and never preempts.
priorityClassName: ""
# Agents replaced at once in an upgrade.
maxUnavailable: 10%

crd:
  # Uninstalling keeps the CRD, and so the policies.
  install: true

rbac:
  # The policy actions that the agent gets the right to. Only Delete can be confined to its node.
  # Add Replace for action: Replace, which patches pods and evicts them.
  actions: [Evict, Delete]

admissionPolicy:
  enabled: true
  # The API server refuses the agent any pod of these namespaces, whatever a policy says.
  protectedNamespaces: []

# These two need the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # Who may reach the agents' port. Add the API server's addresses for top, explain and record.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The only ports that the agents may connect to.
  apiServerPorts: [443, 6443]
  # An API server that is given by name needs DNS. OpenShift's DNS pods listen on 5353.
  dnsPorts: [53]
