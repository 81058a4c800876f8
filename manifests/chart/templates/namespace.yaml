{{- if and .Values.createNamespace (ne .Values.namespace .Release.Namespace) }}
{{- /* Only the privileged level allows a hostPath volume. The agent meets the rest of restricted. */}}
{{- $labels := dict "pod-security.kubernetes.io/enforce" "privileged" "pod-security.kubernetes.io/warn" "privileged" }}
{{- $_ := set $labels "reaper.cpu.limit.check/keep" "true" }}
apiVersion: v1
kind: Namespace
{{ include "cpu-reaper.metadata" (dict "root" $ "name" .Values.namespace "labels" $labels) }}
  annotations:
    # The policies outlive an uninstall, so the pause switch and the budgets in this namespace must too.
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
