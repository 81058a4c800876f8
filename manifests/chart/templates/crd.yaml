{{- /*
Helm installs what is in crds/ before anything else, so a first install can have policies. But it never upgrades that.
So a CRD that the cluster has in another version becomes an object of the release, and stays one.
*/}}
{{- with .Subcharts.crd }}
{{- range .Files.Get "crds/crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- with lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $isCurrent := eq (toJson .spec.versions) (toJson $crd.spec.versions) }}
{{- if or (not $isCurrent) (include "cpu-reaper.isOurs" (dict "root" $ "object" .)) }}
{{- $_ := set $crd.metadata "labels" (include "cpu-reaper.labels" (dict "root" $ "labels" $crd.metadata.labels) | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
