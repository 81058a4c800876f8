{{- if .Values.paused }}
{{- $switch := dict "root" $ "name" "cpu-reaper-pause" "namespace" .Values.namespace }}
{{- $existing := lookup "v1" "ConfigMap" .Values.namespace $switch.name }}
{{- /* A pause that was made by hand is left alone, so that only its maker ends it. */}}
{{- if or (not $existing) (include "cpu-reaper.isOurs" (dict "root" $ "object" $existing)) }}
apiVersion: v1
kind: ConfigMap
{{ include "cpu-reaper.metadata" $switch }}
{{- if include "cpu-reaper.hasCluster" $ }}
{{- /* The pause must outlive an uninstall. Helm's resource-policy "keep" would also make it outlive paused=false. */}}
---
apiVersion: v1
kind: ConfigMap
{{ include "cpu-reaper.hookMetadata" (set $switch "annotations" (dict "helm.sh/hook" "post-delete")) }}
{{- end }}
{{- end }}
{{- end }}
