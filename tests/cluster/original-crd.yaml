# The shape of the original operator's CRD: five fields with no limits or defaults, and a status
# that keeps nothing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: cpureaperpolicies.reaper.cpu.limit.check}
spec:
  group: reaper.cpu.limit.check
  scope: Namespaced
  names: {kind: CpuReaperPolicy, plural: cpureaperpolicies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object}
            spec:
              type: object
              properties:
                podSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                thresholdPercent: {type: integer}
                forSeconds: {type: integer}
                checkIntervalSeconds: {type: integer}
                requireLimits: {type: boolean}
