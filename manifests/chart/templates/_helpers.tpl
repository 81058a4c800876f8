{{/* top, explain and record find the agents by this label, so it cannot be overridden. */}}
{{- define "cpu-reaper.label" -}}
app.kubernetes.io/name: cpu-reaper
{{- end }}

{{/* Takes the name, and optionally the namespace and more labels. */}}
{{- define "cpu-reaper.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- merge (include "cpu-reaper.label" . | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}
