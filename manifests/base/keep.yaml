# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "cpu-reaper-keep"
  labels:
    app.kubernetes.io/name: cpu-reaper
    reaper.cpu.limit.check/keep: "true"
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  # No admission policy can protect this object. Without a finalizer, one kubectl delete -k would remove it, and a
  # second would delete the CRDs. It stays in force while it waits for the finalizer, which only the purge removes.
  finalizers: [reaper.cpu.limit.check/keep]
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "cpu-reaper-keep"
  labels:
    app.kubernetes.io/name: cpu-reaper
    reaper.cpu.limit.check/keep: "true"
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  # No admission policy can protect this object. Without a finalizer, one kubectl delete -k would remove it, and a
  # second would delete the CRDs. It stays in force while it waits for the finalizer, which only the purge removes.
  finalizers: [reaper.cpu.limit.check/keep]
spec:
  policyName: cpu-reaper-keep
  validationActions: [Deny]
