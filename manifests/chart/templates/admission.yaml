{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "cpu-reaper.metadata" (dict "name" "cpu-reaper") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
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
  validations:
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
{{ include "cpu-reaper.metadata" (dict "name" "cpu-reaper") }}
spec:
  policyName: cpu-reaper
  validationActions: [Deny]
{{- end }}
