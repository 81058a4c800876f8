{{- $namespacesByKind := dict "ClusterCpuReaperPolicy" (dict "" .Values.clusterPolicies) "CpuReaperPolicy" .Values.policies }}
{{- range $kind, $namespaces := $namespacesByKind }}
{{- range $namespace, $specs := $namespaces }}
{{- range $name, $spec := $specs }}
{{- if not (kindIs "invalid" $spec) }}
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
