{{- if (.Values.openshift).enabled }}
{{- $hasInspector := (.Values.inspector).enabled | default false }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper") }}
users:
  - system:serviceaccount:{{ .Values.namespace }}:cpu-reaper
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ $hasInspector }}
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
{{- if $hasInspector }}
allowedCapabilities: {{ include "cpu-reaper.inspectorCapabilities" $ }}
runAsUser:
  type: RunAsAny
{{- else }}
runAsUser:
  type: MustRunAs
  uid: 60917
{{- end }}
seLinuxContext:
  type: MustRunAs
  {{- if .Values.seLinuxOptions }}
  seLinuxOptions:
    {{- toYaml .Values.seLinuxOptions | nindent 4 }}
  {{- else if .Values.diagnosis.enabled }}
  # SELinux hides other containers' processes from a container of the usual type.
  seLinuxOptions:
    type: spc_t
  {{- end }}
fsGroup:
  type: RunAsAny
supplementalGroups:
  type: RunAsAny
seccompProfiles:
  - runtime/default
  {{- if $hasInspector }}
  {{- $profile := include "cpu-reaper.inspectorSeccompProfile" $ | fromYaml }}
  {{- if eq $profile.type "Unconfined" }}
  - unconfined
  {{- else if eq $profile.type "Localhost" }}
  - {{ print "localhost/" $profile.localhostProfile | quote }}
  {{- end }}
  {{- end }}
volumes: [hostPath, projected{{ if $hasInspector }}, emptyDir{{ end }}]
{{- end }}
