{{- if .Values.paused }}
{{- $switch := dict "root" $ "name" "cpu-reaper-pause" "namespace" .Values.namespace }}
{{- $existing := lookup "v1" "ConfigMap" .Values.namespace $switch.name }}
{{- /* A pause that was made by hand is left alone, so that only its maker ends it. */}}
{{- if or (not $existing) (include "cpu-reaper.isOurs" (dict "root" $ "object" $existing)) }}
apiVersion: v1
kind: ConfigMap
{{ include "cpu-reaper.metadata" $switch }}
  annotations:
    # The pause must outlive an uninstall, and end with paused=false. Helm keeps an object with "keep" in both cases,
    # and one with "Keep" only in the first.
    helm.sh/resource-policy: Keep
{{- end }}
{{- end }}
