# Where the agents run. The chart makes and labels this namespace, unless the release is stored in
# it or createNamespace is false. Uninstalling keeps it, with the pause switch and the budgets.
namespace: cpu-reaper
createNamespace: true
# Labels for every object of the chart, and for the agents' pods.
commonLabels: {}

image:
  # It replaces the registry that the repository begins with, if any. global.imageRegistry wins over it.
  registry: ""
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: cpu-reaper
  # Empty means the chart's appVersion. Put it in quotes: YAML reads 0123456 as an octal number.
  tag: ""
  # Such as sha256:0f3a… It decides which image is pulled, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Names, or entries with a name. Those of global.imagePullSecrets are added.
imagePullSecrets: []

# The spec of each ClusterCpuReaperPolicy, by name. null removes one.
#   stuck-pods: {namespaceSelector: {}, podSelector: {}, onlyIfStuck: true, dryRun: true}
clusterPolicies: {}
# The spec of each CpuReaperPolicy, by namespace and then by name. The namespaces must exist.
#   shop:
#     web: {podSelector: {matchLabels: {app: web}}, requireLimits: true}
policies: {}

# Stop all reaping, with no restart of the agents. false does not end a pause that was made by hand.
paused: false
# Treat every policy as a dry run.
dryRun: false
sampleInterval: 1s
# text or json.
logFormat: json
logLevel: info
port: 9479
# Where the node mounts its cgroups.
cgroupRoot: /sys/fs/cgroup
# More flags for cpu-reaper run. A flag wins over the values above.
extraArgs: []
# More entries for the container's env, such as HTTPS_PROXY.
extraEnv: []

diagnosis:
  # Mounts the node's /proc read-only, to tell stuck pods from busy ones. Without it, onlyIfStuck reaps nothing.
  enabled: true

inspector:
  # Adds a container that gives a hot pod's stack, and finds a stuck thread in a service that still serves. It can
  # read the memory of every process on the node: see docs/reference/security.md.
  enabled: false
  # The kernels of Debian and Ubuntu allow its sampling only with [SYS_ADMIN].
  extraCapabilities: []
  # CRI-O's default profile refuses its sampling. There it needs {type: Unconfined}, which openshift.enabled sets, or a
  # Localhost profile that allows perf_event_open.
  seccompProfile: {}
  # Under AppArmor it can read privileged and unconfined pods only with {type: Unconfined}.
  appArmorProfile: {}
  resources:
    requests:
      cpu: 20m
      memory: 8Mi
    limits:
      memory: 256Mi

# For the agents' pods. Under SELinux the usual type cannot read the node's /proc, so the diagnosis needs one that
# can, as in {type: spc_t}.
seLinuxOptions: {}

# docs/reference/performance.md has the measurements. There is no CPU limit, as throttling would delay samples.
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
# Fargate and virtual-kubelet nodes are always left out, besides what this says.
affinity: {}
podLabels: {}
podAnnotations: {}
# Empty makes and uses the class cpu-reaper, which ranks just below the system's own and never preempts.
priorityClassName: ""
# Agents replaced at once in an upgrade.
maxUnavailable: 10%

crd:
  # Uninstalling keeps the three CRDs, and so the reports and the policies that are not in these values.
  install: true

rbac:
  # The policy actions that the agent gets the right to, besides those of the policies in these values.
  # Only Delete can be confined to its node. Replace patches pods and evicts them.
  actions: [Evict, Delete]

admissionPolicy:
  # Three ValidatingAdmissionPolicies: they confine the agents' token, refuse a policy with a misspelt field, and refuse
  # to delete the CRDs and the agents' namespace by accident.
  enabled: true
  # The API server refuses the agent any pod of these namespaces, whatever a policy says.
  protectedNamespaces: []

flowSchema:
  # Ranks the agents' requests below those of the cluster's own controllers, in whatever namespace they run.
  enabled: true

openshift:
  # Adds a SecurityContextConstraints that admits the agents. Also set networkPolicy.dnsPorts, if you use that.
  enabled: false

# These two need the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Added after the chart's own, which set the label node.
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
  # Where docs/runbook.md can be read. Each alert then links to its entry there, as runbook_url.
  runbookUrl: ""

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # Who may scrape the agents. top, explain and record use a port-forward, which needs no entry.
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The only ports that the agents may connect to.
  apiServerPorts: [443, 6443]
  # An API server that is given by name needs DNS. OpenShift's DNS pods listen on 5353.
  dnsPorts: [53]
