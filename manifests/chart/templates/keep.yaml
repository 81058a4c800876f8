{{- /* Refuses to delete the CRDs and the agents' namespace, until their label keep is no longer "true". */}}
{{- define "cpu-reaper.keepMetadata" -}}
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper-keep" "labels" (dict "reaper.cpu.limit.check/keep" "true")) }}
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  # No admission policy can protect this object. Without a finalizer, one kubectl delete -k would remove it, and a
  # second would delete the CRDs. It stays in force while it waits for the finalizer, which only the purge removes.
  finalizers: [reaper.cpu.limit.check/keep]
{{- end }}

{{- /* Empty if an earlier install left the object of this kind behind, and Helm would refuse it or wait for it. */}}
{{- define "cpu-reaper.canManageKeep" -}}
{{- with lookup "admissionregistration.k8s.io/v1" .kind "" "cpu-reaper-keep" }}
{{- if not .metadata.deletionTimestamp }}{{ include "cpu-reaper.isOurs" (dict "root" $.root "object" .) }}{{ end }}
{{- else }}true{{ end }}
{{- end }}

{{- if and .Values.admissionPolicy.enabled (or .Values.crd.install .Values.createNamespace) }}
{{- if include "cpu-reaper.canManageKeep" (dict "root" $ "kind" "ValidatingAdmissionPolicy") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "cpu-reaper.keepMetadata" $ }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        reaper.cpu.limit.check/keep: "true"
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [customresourcedefinitions]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [namespaces]
  validations:
    - expression: request.resource.resource != 'customresourcedefinitions'
      message: >-
        kept, as deleting this CRD deletes every tenant's policies or reports. To delete it all the same, first give it
        the label reaper.cpu.limit.check/keep=false
      reason: Forbidden
    - expression: request.resource.resource != 'namespaces'
      message: >-
        kept, as deleting this namespace ends a pause and resets the budgets. To delete it all the same, first give it
        the label reaper.cpu.limit.check/keep=false
      reason: Forbidden
{{- end }}
{{- if include "cpu-reaper.canManageKeep" (dict "root" $ "kind" "ValidatingAdmissionPolicyBinding") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "cpu-reaper.keepMetadata" $ }}
spec:
  policyName: cpu-reaper-keep
  validationActions: [Deny]
{{- end }}
{{- end }}
