{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper-dashboards" "namespace" .Values.namespace "labels" .Values.dashboards.labels) }}
data:
  {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
