{{- /* Helm's own error would only name the first cluster-wide object that the two installs share. */}}
{{- with and .Release.IsInstall (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "cpu-reaper") }}
{{- if not (include "cpu-reaper.isOurs" (dict "root" $ "object" .)) }}
{{- $marks := .metadata.annotations | default dict }}
{{- $other := "that Helm does not manage" }}
{{- with get $marks "meta.helm.sh/release-name" }}
{{- $other = printf "in the Helm release %s of namespace %s" . (get $marks "meta.helm.sh/release-namespace") }}
{{- end }}
{{- $advice := "Its agents serve every namespace, so add your policies to it. " }}
{{- $advice = print $advice "To replace it, uninstall it, and install with --take-ownership." }}
{{- fail (printf "a cluster has one install of cpu-reaper, and this cluster already has one %s. %s" $other $advice) }}
{{- end }}
{{- end }}
