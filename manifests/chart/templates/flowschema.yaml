{{- if .Values.flowSchema.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
spec:
  # A built-in level, as GKE refuses a FlowSchema whose level does not exist yet.
  priorityLevelConfiguration:
    name: workload-low
  # Before 200, where the Leases of agents in kube-system would count as leader election.
  matchingPrecedence: 190
  # All agents are one user, so together they get the share of one service account.
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: cpu-reaper
            namespace: {{ .Values.namespace | quote }}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - verbs: ["*"]
          nonResourceURLs: ["*"]
{{- end }}
