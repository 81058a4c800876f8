{{- if .Values.crd.install }}
{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- range .Files.Get "files/crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $_ := set $crd.metadata "labels" (include "cpu-reaper.labels" (dict "root" $) | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
