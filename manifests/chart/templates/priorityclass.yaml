{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
description: The cpu-reaper agent is first in line and last to be evicted, but pushes no pod out.
preemptionPolicy: Never
value: 1000000000
{{- end }}
