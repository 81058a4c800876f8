{{- if .Values.admissionPolicy.enabled }}
{{- /* The CRDs keep unknown fields, so that no client can drop one unseen. That turns kubectl's own check off. */}}
{{- $kinds := .Files.Get "files/policy-fields.yaml" | fromYaml }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper-policy-fields") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [reaper.cpu.limit.check]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources:
          {{- range $kinds }}
          - {{ .plural }}
          {{- end }}
  matchConditions:
    # A policy that was stored with an unknown field can still be labelled, and lose its finalizers.
    - name: the-spec-changes-or-a-field-is-added
      expression: >-
        oldObject == null || dyn(object).?spec != dyn(oldObject).?spec ||
        dyn(object).exists(name, name != 'status' && !(name in dyn(oldObject)))
  variables:
    - name: spec
      expression: dyn(object).?spec.orValue({})
    {{- range $kind, $generated := $kinds }}
    - name: unknownIn{{ $kind }}
      expression: >-
        {{- $generated.unknownFields | wrap 110 | nindent 8 }}
    {{- end }}
  validations:
    {{- range $kind, $_ := $kinds }}
    - expression: request.kind.kind != '{{ $kind }}' || size(variables.unknownIn{{ $kind }}) == 0
      messageExpression: "'unknown field ' + variables.unknownIn{{ $kind }}.join(', ')"
      message: the policy has an unknown field; cpu-reaper check names it
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper-policy-fields") }}
spec:
  policyName: cpu-reaper-policy-fields
  validationActions: [Deny]
{{- end }}
