{{/* top, explain and record find the agents by this label, so it cannot be overridden. */}}
{{- define "cpu-reaper.label" -}}
app.kubernetes.io/name: cpu-reaper
{{- end }}

{{/*
A value as text. Helm reads every number as a float, and would print 20261229 as 2.0261229e+07. A small one may have
been a version such as 1.0, and a very large one has lost digits.
*/}}
{{- define "cpu-reaper.text" -}}
{{- if not (kindIs "float64" .) }}{{ . }}
{{- else if and (ge . 100.0) (lt . 1e15) }}{{ int64 . }}
{{- else }}{{ fail (printf "put the value %v in quotes: read as a number, it may have lost digits" .) }}
{{- end }}
{{- end }}

{{/* A map of labels or annotations as YAML, with every value as text and with no null. */}}
{{- define "cpu-reaper.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $strings $key (include "cpu-reaper.text" $value) }}
{{- end }}
{{- end }}
{{- toYaml $strings }}
{{- end }}

{{/* A registry from the values replaces the one that the repository begins with. */}}
{{- define "cpu-reaper.image" -}}
{{- $image := .Values.image }}
{{- $repository := $image.repository }}
{{- with (.Values.global).imageRegistry | default $image.registry }}
{{- $path := regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "" }}
{{- $repository = print (trimSuffix "/" .) "/" $path }}
{{- end }}
{{- $tag := include "cpu-reaper.text" ($image.tag | default .Chart.AppVersion) }}
{{- list (print $repository ":" $tag) $image.digest | compact | join "@" }}
{{- end }}

{{/* Takes the root, and optionally labels, which win over commonLabels. */}}
{{- define "cpu-reaper.labels" -}}
{{- $fixed := include "cpu-reaper.label" . | fromYaml }}
{{- merge $fixed (.labels | default dict) (.root.Values.commonLabels | default dict) | include "cpu-reaper.strings" }}
{{- end }}

{{/* Takes the root and the name, and optionally the namespace and more labels. */}}
{{- define "cpu-reaper.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "cpu-reaper.labels" . | nindent 4 }}
{{- end }}

{{/* Empty unless the object, from lookup, belongs to this release. Takes the root and the object. */}}
{{- define "cpu-reaper.isOurs" -}}
{{- $marks := .object.metadata.annotations | default dict }}
{{- if eq (get $marks "meta.helm.sh/release-name") .root.Release.Name }}
{{- if eq (get $marks "meta.helm.sh/release-namespace") .root.Release.Namespace }}true{{ end }}
{{- end }}
{{- end }}

{{/*
Fails on a field that a policy does not have. Takes the value, its path, and the known fields in the same shape.
An unknown field that is null is removed, as null is how an upgrade takes back an earlier value.
*/}}
{{- define "cpu-reaper.refuseUnknownFields" -}}
{{- if and (kindIs "map" .known) (kindIs "map" .value) }}
{{- range $name, $value := .value }}
{{- $path := print $.path "." $name }}
{{- if hasKey $.known $name }}
{{- include "cpu-reaper.refuseUnknownFields" (dict "value" $value "known" (get $.known $name) "path" $path) }}
{{- else if kindIs "invalid" $value }}
{{- $_ := unset $.value $name }}
{{- else }}
{{- fail (printf "unknown field %s; the fields there are %s" $path (keys $.known | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
{{- else if and (kindIs "slice" .known) (kindIs "slice" .value) }}
{{- range $index, $item := .value }}
{{- include "cpu-reaper.refuseUnknownFields" (dict "value" $item "known" (first $.known) "path" (printf "%s[%d]" $.path $index)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The value affinity, with Fargate and virtual nodes ruled out: they have no cgroups to mount. */}}
{{- define "cpu-reaper.affinity" -}}
{{- $realNodes := list
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) }}
{{- $affinity := .Values.affinity | default dict | deepCopy }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- $terms := (get $nodes $required | default dict).nodeSelectorTerms | default (list dict) }}
{{- /* A node need match only one of the terms, so each gets the rule. */}}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $realNodes) }}
{{- end }}
{{- set $affinity "nodeAffinity" (set $nodes $required (dict "nodeSelectorTerms" $terms)) | toYaml }}
{{- end }}

{{- define "cpu-reaper.inspectorSeccompProfile" -}}
{{- /* CRI-O's default profile allows perf_event_open only with SYS_ADMIN, which would give far more than this does. */}}
{{- $underCrio := ternary (dict "type" "Unconfined") dict ((.Values.openshift).enabled | default false) }}
{{- .Values.inspector.seccompProfile | default $underCrio | toYaml }}
{{- end }}

{{/* As a JSON list. */}}
{{- define "cpu-reaper.inspectorCapabilities" -}}
{{- concat (list "DAC_READ_SEARCH" "PERFMON" "SYS_PTRACE") (.Values.inspector.extraCapabilities | default list) | toJson }}
{{- end }}
