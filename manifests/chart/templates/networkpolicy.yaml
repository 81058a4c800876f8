{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" .Values.namespace) }}
spec:
  podSelector:
    matchLabels:
      {{- include "cpu-reaper.label" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty from would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports:
        - port: http
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - port: {{ int . }}
        {{- end }}
    # DNS, for an API server that is given by name.
    - ports:
        {{- range .Values.networkPolicy.dnsPorts | default (list 53) }}
        - port: {{ int . }}
          protocol: UDP
        - port: {{ int . }}
          protocol: TCP
        {{- end }}
{{- end }}
