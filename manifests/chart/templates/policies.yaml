{{- /*
Helm refuses a release that holds an object of a kind that the cluster does not know yet. So the install or upgrade
that brings a CRD makes that kind's policies afterwards, as hooks. From the next upgrade on they are ordinary objects.
Helm neither deletes what a hook made nor reliably updates it, so until then other hooks delete such a policy:
on an uninstall, and before an upgrade that changes or drops it.
*/}}
{{- $version := "reaper.cpu.limit.check/v1alpha1" }}
{{- $checksumKey := "reaper.cpu.limit.check/installed-spec" }}

{{- /* A hook that replaces a policy with one that selects nothing, and then deletes that. */}}
{{- define "cpu-reaper.deletePolicy" }}
{{- $annotations := dict "helm.sh/hook" .when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: reaper.cpu.limit.check/v1alpha1
kind: {{ .kind }}
{{ include "cpu-reaper.hookMetadata" (dict "root" .root "name" .name "namespace" .namespace "annotations" $annotations) }}
spec:
  suspend: true
{{- end }}

{{- /* Kind, then namespace, then name. */}}
{{- $wanted := dict "ClusterCpuReaperPolicy" (dict "" .Values.clusterPolicies) "CpuReaperPolicy" .Values.policies }}
{{- range $kind, $namespaces := $wanted }}
{{- $isKnown := $.Capabilities.APIVersions.Has (print $version "/" $kind) }}
{{- $checksums := dict }}

{{- range $namespace, $specs := $namespaces }}
{{- range $name, $spec := $specs }}
{{- if not (kindIs "invalid" $spec) }}
{{- $policy := dict "root" $ "name" $name "namespace" $namespace "kind" $kind }}
{{- $checksum := toJson $spec | sha256sum }}
{{- $_ := set $checksums (print $namespace "/" $name) $checksum }}
{{- $isHook := and (not $isKnown) (include "cpu-reaper.hasCluster" $) }}
---
apiVersion: {{ $version }}
kind: {{ $kind }}
{{- if $isHook }}
{{- $annotations := dict "helm.sh/hook" "post-install,post-upgrade,post-rollback" $checksumKey $checksum }}
{{ include "cpu-reaper.hookMetadata" (set $policy "annotations" $annotations) }}
{{- else }}
{{ include "cpu-reaper.metadata" $policy }}
{{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- if $isHook }}
{{- include "cpu-reaper.deletePolicy" (set $policy "when" "pre-delete") }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if and $isKnown $.Release.IsUpgrade }}
{{- range (lookup $version $kind "" "").items }}
{{- $installed := get (.metadata.annotations | default dict) $checksumKey }}
{{- $namespace := .metadata.namespace | default "" }}
{{- $isStale := and $installed (ne $installed (get $checksums (print $namespace "/" .metadata.name))) }}
{{- if and $isStale (include "cpu-reaper.isOurs" (dict "root" $ "object" .)) }}
{{- $policy := dict "root" $ "name" .metadata.name "namespace" $namespace "kind" $kind "when" "pre-upgrade" }}
{{- include "cpu-reaper.deletePolicy" $policy }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
