# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
description: The cpu-reaper agent is first in line and last to be evicted, but pushes no pod out.
preemptionPolicy: Never
value: 1000000000
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperpolicies, clustercpureaperpolicies]
    verbs: [get, list, watch]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperpolicies/status, clustercpureaperpolicies/status]
    verbs: [patch]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperreports]
    verbs: [get, create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [cpureaperpolicies.reaper.cpu.limit.check]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "cpu-reaper-admin"
  labels:
    app.kubernetes.io/name: cpu-reaper
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperpolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperreports]
    verbs: [get, list, watch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "cpu-reaper-view"
  labels:
    app.kubernetes.io/name: cpu-reaper
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperpolicies]
    verbs: [get, list, watch]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperreports]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cpu-reaper
subjects:
  - kind: ServiceAccount
    name: cpu-reaper
    namespace: "cpu-reaper"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cpu-reaper-pause]
    verbs: [get, list, watch]
---
# For top, explain and record, which reach the agents through the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "cpu-reaper-inspect"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cpu-reaper
subjects:
  - kind: ServiceAccount
    name: cpu-reaper
    namespace: "cpu-reaper"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cpu-reaper
  updateStrategy:
    rollingUpdate:
      maxUnavailable: "10%"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cpu-reaper
    spec:
      serviceAccountName: cpu-reaper
      priorityClassName: "cpu-reaper"
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        # Through /proc, a process could read the environment of any other with the same ids.
        runAsUser: 60917
        runAsGroup: 60917
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: cpu-reaper
          image: "cpu-reaper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: ["run"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: CPU_REAPER_CGROUP_ROOT
              value: /host/cgroup
            - name: CPU_REAPER_PROC_ROOT
              value: /host/proc
            - name: CPU_REAPER_LISTEN
              value: ":9479"
            - name: CPU_REAPER_SAMPLE_INTERVAL
              value: "1s"
            - name: CPU_REAPER_DRY_RUN
              value: "false"
            - name: CPU_REAPER_LOG_FORMAT
              value: "json"
            - name: CPU_REAPER_LOG_LEVEL
              value: "info"
          ports:
            - name: http
              containerPort: 9479
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cgroup
              mountPath: /host/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: proc
              mountPath: /host/proc
              readOnly: true
              recursiveReadOnly: IfPossible
      volumes:
        - name: proc
          hostPath:
            path: /proc
            type: Directory
        - name: cgroup
          hostPath:
            path: "/sys/fs/cgroup"
            type: Directory
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  # A built-in level, as GKE refuses a FlowSchema whose level does not exist yet.
  priorityLevelConfiguration:
    name: workload-low
  # Before 200, where the Leases of agents in kube-system would count as leader election.
  matchingPrecedence: 190
  # All agents are one user, so together they get the share of one service account.
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: cpu-reaper
            namespace: "cpu-reaper"
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - verbs: ["*"]
          nonResourceURLs: ["*"]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE, UPDATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:cpu-reaper:cpu-reaper'
  variables:
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: swap
      expression: "'reaper.cpu.limit.check/swap'"
    - name: hash
      expression: "'reaper.cpu.limit.check/pod-template-hash'"
    - name: safeToEvict
      expression: "'cluster-autoscaler.kubernetes.io/safe-to-evict'"
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    # The pod's own template hash, from its label or from the annotation that holds it during a swap.
    - name: oldHash
      expression: variables.oldLabels[?'pod-template-hash'].or(variables.oldAnnotations[?variables.hash])
  validations:
    - expression: request.operation != 'UPDATE' || oldObject.spec.?nodeName.orValue('') in variables.nodes
      message: cpu-reaper may patch only the pods of its own node
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || object.spec == oldObject.spec
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
          key in [variables.swap, variables.hash] || variables.annotations[?key] == variables.oldAnnotations[?key]
          || key == variables.safeToEvict && !(key in variables.oldAnnotations)
            && variables.annotations[key] == 'true' && variables.swap in variables.oldAnnotations))
      message: cpu-reaper may patch only a pod's labels, its owners and the annotations of a swap
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE'
        || variables.labels.all(key, variables.labels[?key] == variables.oldLabels[?key]
          || key == 'pod-template-hash' && variables.labels[?key] == variables.oldHash)
        && (!(variables.hash in variables.annotations) || variables.annotations[?variables.hash] == variables.oldHash)
      message: cpu-reaper may not give a pod a label that it never had
      reason: Forbidden
    - expression: request.operation != 'DELETE' || oldObject.spec.?nodeName.orValue('') in variables.nodes
      message: cpu-reaper may delete only the pods of its own node
      reason: Forbidden
    - expression: request.operation != 'CREATE' || dyn(object).?deleteOptions.?preconditions.?uid.orValue('') != ''
      message: cpu-reaper may evict a pod only with a UID precondition
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "cpu-reaper-policy-fields"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [reaper.cpu.limit.check]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources:
          - clustercpureaperpolicies
          - cpureaperpolicies
  matchConditions:
    # A policy that was stored with an unknown field can still be labelled, and lose its finalizers.
    - name: the-spec-changes-or-a-field-is-added
      expression: >-
        oldObject == null || dyn(object).?spec != dyn(oldObject).?spec ||
        dyn(object).exists(name, name != 'status' && !(name in dyn(oldObject)))
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    - name: unknownInClusterCpuReaperPolicy
      expression: >-
        dyn(object).filter(name, !(name in ["apiVersion", "kind", "metadata", "spec", "status"])) +
        variables.spec.map(name, !(name in ["action", "activeWindows", "allowPodOverrides", "budget",
        "checkIntervalSeconds", "containers", "dryRun", "forSeconds", "gracePeriodSeconds", "keepSeconds",
        "namespaceSelector", "nodeSelector", "onlyIfStuck", "podSelector", "replaceTimeoutSeconds", "requireLimits",
        "scope", "spare", "startupGraceSeconds", "suspectForSeconds", "suspend", "thresholdCpu", "thresholdPercent"]),
        "spec." + name) + variables.spec[?"activeWindows"].orValue([]).map(item, item.map(name, !(name in ["begin",
        "days", "end", "name", "timeZone"]), "spec.activeWindows[*]." + name).join(", ")).filter(paths, paths != "") +
        variables.spec[?"budget"].orValue({}).map(name, !(name in ["cooldownSeconds", "maxCooldownSeconds",
        "maxHotPercent", "maxPerHour"]), "spec.budget." + name) + variables.spec[?"containers"].orValue([]).map(item,
        item.map(name, !(name in ["ignore", "name", "thresholdPercent"]), "spec.containers[*]." + name).join(",
        ")).filter(paths, paths != "") + variables.spec[?"namespaceSelector"].orValue({}).map(name, !(name in
        ["matchExpressions", "matchLabels"]), "spec.namespaceSelector." + name) +
        variables.spec[?"namespaceSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item, item.map(name,
        !(name in ["key", "operator", "values"]), "spec.namespaceSelector.matchExpressions[*]." + name).join(",
        ")).filter(paths, paths != "") + variables.spec[?"nodeSelector"].orValue({}).map(name, !(name in
        ["matchExpressions", "matchLabels"]), "spec.nodeSelector." + name) +
        variables.spec[?"nodeSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item, item.map(name, !(name
        in ["key", "operator", "values"]), "spec.nodeSelector.matchExpressions[*]." + name).join(", ")).filter(paths,
        paths != "") + variables.spec[?"podSelector"].orValue({}).map(name, !(name in ["matchExpressions",
        "matchLabels"]), "spec.podSelector." + name) +
        variables.spec[?"podSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item, item.map(name, !(name in
        ["key", "operator", "values"]), "spec.podSelector.matchExpressions[*]." + name).join(", ")).filter(paths,
        paths != "")
    - name: unknownInCpuReaperPolicy
      expression: >-
        dyn(object).filter(name, !(name in ["apiVersion", "kind", "metadata", "spec", "status"])) +
        variables.spec.map(name, !(name in ["action", "activeWindows", "allowPodOverrides", "budget",
        "checkIntervalSeconds", "containers", "dryRun", "forSeconds", "gracePeriodSeconds", "keepSeconds",
        "nodeSelector", "onlyIfStuck", "podSelector", "replaceTimeoutSeconds", "requireLimits", "scope", "spare",
        "startupGraceSeconds", "suspectForSeconds", "suspend", "thresholdCpu", "thresholdPercent"]), "spec." + name) +
        variables.spec[?"activeWindows"].orValue([]).map(item, item.map(name, !(name in ["begin", "days", "end",
        "name", "timeZone"]), "spec.activeWindows[*]." + name).join(", ")).filter(paths, paths != "") +
        variables.spec[?"budget"].orValue({}).map(name, !(name in ["cooldownSeconds", "maxCooldownSeconds",
        "maxHotPercent", "maxPerHour"]), "spec.budget." + name) + variables.spec[?"containers"].orValue([]).map(item,
        item.map(name, !(name in ["ignore", "name", "thresholdPercent"]), "spec.containers[*]." + name).join(",
        ")).filter(paths, paths != "") + variables.spec[?"nodeSelector"].orValue({}).map(name, !(name in
        ["matchExpressions", "matchLabels"]), "spec.nodeSelector." + name) +
        variables.spec[?"nodeSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item, item.map(name, !(name
        in ["key", "operator", "values"]), "spec.nodeSelector.matchExpressions[*]." + name).join(", ")).filter(paths,
        paths != "") + variables.spec[?"podSelector"].orValue({}).map(name, !(name in ["matchExpressions",
        "matchLabels"]), "spec.podSelector." + name) +
        variables.spec[?"podSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item, item.map(name, !(name in
        ["key", "operator", "values"]), "spec.podSelector.matchExpressions[*]." + name).join(", ")).filter(paths,
        paths != "")
  validations:
    - expression: request.kind.kind != 'ClusterCpuReaperPolicy' || size(variables.unknownInClusterCpuReaperPolicy) == 0
      messageExpression: "'unknown field ' + variables.unknownInClusterCpuReaperPolicy.join(', ')"
      message: the policy has an unknown field; cpu-reaper check names it
    - expression: request.kind.kind != 'CpuReaperPolicy' || size(variables.unknownInCpuReaperPolicy) == 0
      messageExpression: "'unknown field ' + variables.unknownInCpuReaperPolicy.join(', ')"
      message: the policy has an unknown field; cpu-reaper check names it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  policyName: cpu-reaper
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "cpu-reaper-policy-fields"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  policyName: cpu-reaper-policy-fields
  validationActions: [Deny]
