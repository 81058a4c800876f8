{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" .Values.namespace "labels" .Values.prometheusRule.labels) }}
{{- $spec := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- with $runbook := .Values.prometheusRule.runbookUrl }}
{{- range (first $spec.groups).rules }}
{{- $_ := set .annotations "runbook_url" (print $runbook "#" (lower .alert)) }}
{{- end }}
{{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
