{{- $namespace := .Values.namespace }}
{{- $actions := .Values.rbac.actions | default list }}
{{- range $specs := append (values (.Values.policies | default dict)) .Values.clusterPolicies }}
{{- range $spec := $specs }}
{{- if not (kindIs "invalid" $spec) }}
{{- $actions = append $actions ($spec.action | default "Evict") }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces]
    verbs: [get, list, watch]
  {{- if or (has "Evict" $actions) (has "Replace" $actions) }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if has "Delete" $actions }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  {{- if has "Replace" $actions }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  {{- end }}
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
kind: Role
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" $namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cpu-reaper-pause]
    verbs: [get, list, watch]
{{- range $kind, $in := dict "ClusterRole" "" "Role" $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" $in) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: cpu-reaper
subjects:
  - kind: ServiceAccount
    name: cpu-reaper
    namespace: {{ $namespace | quote }}
{{- end }}
