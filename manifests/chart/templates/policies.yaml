{{- /* Helm creates these before the admission policy of policy-fields.yaml, so their fields are checked here too. */}}
{{- $kinds := .Files.Get "files/policy-fields.yaml" | fromYaml }}
{{- $namespacesByKind := dict "ClusterCpuReaperPolicy" (dict "" .Values.clusterPolicies) "CpuReaperPolicy" .Values.policies }}
{{- range $kind, $namespaces := $namespacesByKind }}
{{- range $namespace, $specs := $namespaces }}
{{- range $name, $spec := $specs }}
{{- if not (kindIs "invalid" $spec) }}
{{- $path := $namespace | empty | ternary (print "clusterPolicies." $name) (print "policies." $namespace "." $name) }}
{{- include "cpu-reaper.refuseUnknownFields" (dict "value" $spec "known" (get $kinds $kind).fields "path" $path) }}
---
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: {{ $kind }}
{{ include "cpu-reaper.metadata" (dict "root" $ "name" $name "namespace" $namespace) }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
