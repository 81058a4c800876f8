{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE, UPDATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Values.namespace }}:cpu-reaper'
  variables:
    - name: nodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: swap
      expression: "'reaper.cpu.limit.check/swap'"
    - name: hash
      expression: "'reaper.cpu.limit.check/pod-template-hash'"
    - name: safeToEvict
      expression: "'cluster-autoscaler.kubernetes.io/safe-to-evict'"
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    # The pod's own template hash, from its label or from the annotation that holds it during a swap.
    - name: oldHash
      expression: variables.oldLabels[?'pod-template-hash'].or(variables.oldAnnotations[?variables.hash])
  validations:
    - expression: request.operation != 'UPDATE' || oldObject.spec.?nodeName.orValue('') in variables.nodes
      message: cpu-reaper may patch only the pods of its own node
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE' || object.spec == oldObject.spec
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && [variables.annotations, variables.oldAnnotations].all(annotations, annotations.all(key,
          key in [variables.swap, variables.hash] || variables.annotations[?key] == variables.oldAnnotations[?key]
          || key == variables.safeToEvict && !(key in variables.oldAnnotations)
            && variables.annotations[key] == 'true' && variables.swap in variables.oldAnnotations))
      message: cpu-reaper may patch only a pod's labels, its owners and the annotations of a swap
      reason: Forbidden
    - expression: >-
        request.operation != 'UPDATE'
        || variables.labels.all(key, variables.labels[?key] == variables.oldLabels[?key]
          || key == 'pod-template-hash' && variables.labels[?key] == variables.oldHash)
        && (!(variables.hash in variables.annotations) || variables.annotations[?variables.hash] == variables.oldHash)
      message: cpu-reaper may not give a pod a label that it never had
      reason: Forbidden
    - expression: request.operation != 'DELETE' || oldObject.spec.?nodeName.orValue('') in variables.nodes
      message: cpu-reaper may delete only the pods of its own node
      reason: Forbidden
    - expression: request.operation != 'CREATE' || dyn(object).?deleteOptions.?preconditions.?uid.orValue('') != ''
      message: cpu-reaper may evict a pod only with a UID precondition
      reason: Forbidden
    {{- with .Values.admissionPolicy.protectedNamespaces }}
    - expression: {{ printf "!(request.namespace in %s)" (toJson .) | quote }}
      message: this namespace is protected from cpu-reaper
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
spec:
  policyName: cpu-reaper
  validationActions: [Deny]
{{- end }}
