{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "cpu-reaper.metadata" (dict "name" "cpu-reaper") }}
description: The cpu-reaper agent, which a full node needs most.
value: 1000000000
{{- end }}
