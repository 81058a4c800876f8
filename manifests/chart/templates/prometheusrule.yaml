{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" .Values.namespace "labels" .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
