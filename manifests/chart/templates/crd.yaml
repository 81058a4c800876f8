{{- if .Values.crd.install }}
{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
