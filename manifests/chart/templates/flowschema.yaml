{{- if dig "enabled" true (.Values.flowSchema | default dict) }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
spec:
  type: Limited
  limited:
    # The cluster's own controllers have 40 shares, and other service accounts 100.
    nominalConcurrencyShares: 20
    lendablePercent: 50
    borrowingLimitPercent: 50
    limitResponse:
      type: Queue
      queuing:
        queues: 64
        handSize: 6
        queueLengthLimit: 100
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
spec:
  priorityLevelConfiguration:
    name: cpu-reaper
  # Before 200, where the Leases of agents in kube-system would count as leader election.
  matchingPrecedence: 190
  distinguisherMethod:
    type: ByNamespace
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
