{{- $verbs := dict "view" "get, list, watch" "admin" "get, list, watch, create, update, patch, delete, deletecollection" }}
{{- range $role, $allowed := $verbs }}
{{- $labels := dict (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "cpu-reaper.metadata" (dict "root" $ "name" (print "cpu-reaper-" $role) "labels" $labels) }}
rules:
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperpolicies]
    verbs: [{{ $allowed }}]
  - apiGroups: [reaper.cpu.limit.check]
    resources: [cpureaperreports]
    verbs: [get, list, watch{{ if eq $role "admin" }}, delete, deletecollection{{ end }}]
---
{{- end }}
# For top, explain and record, which reach the agents through the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper-inspect" "namespace" .Values.namespace) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
