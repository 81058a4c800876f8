{{- $inspector := .Values.inspector | default dict }}
{{- if and $inspector.enabled (not .Values.diagnosis.enabled) }}
{{- fail "inspector.enabled needs diagnosis.enabled, which finds the process to look at" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "cpu-reaper.metadata" (dict "root" $ "name" "cpu-reaper" "namespace" .Values.namespace) }}
spec:
  selector:
    matchLabels:
      {{- include "cpu-reaper.label" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable | default 1 | toJson }}
  template:
    metadata:
      labels:
        {{- include "cpu-reaper.labels" (dict "root" $ "labels" .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "cpu-reaper.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: cpu-reaper
      priorityClassName: {{ .Values.priorityClassName | default "cpu-reaper" | quote }}
      enableServiceLinks: false
      {{- if $inspector.enabled }}
      hostPID: true
      {{- end }}
      terminationGracePeriodSeconds: 15
      affinity:
        {{- include "cpu-reaper.affinity" $ | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "cpu-reaper.strings" . | nindent 8 }}
      {{- end }}
      {{- with concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) }}
      imagePullSecrets:
        {{- $names := list }}
        {{- range . }}
        {{- if kindIs "string" . }}{{ $names = append $names . }}{{ else }}{{ $names = append $names .name }}{{ end }}
        {{- end }}
        {{- range uniq $names }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        # Through /proc, a process could read the environment of any other with the same ids.
        runAsUser: 60917
        runAsGroup: 60917
        seccompProfile:
          type: RuntimeDefault
        {{- with .Values.seLinuxOptions }}
        seLinuxOptions:
          {{- toYaml . | nindent 10 }}
        {{- end }}
      containers:
        - name: cpu-reaper
          image: {{ include "cpu-reaper.image" $ | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ prepend (.Values.extraArgs | default list) "run" | toJson }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: CPU_REAPER_CGROUP_ROOT
              value: /host/cgroup
            {{- if .Values.diagnosis.enabled }}
            - name: CPU_REAPER_PROC_ROOT
              value: /host/proc
            {{- else }}
            - name: CPU_REAPER_DIAGNOSIS
              value: "false"
            {{- end }}
            {{- if $inspector.enabled }}
            - name: CPU_REAPER_INSPECTOR_SOCKET
              value: /run/inspector/socket
            {{- end }}
            - name: CPU_REAPER_LISTEN
              value: ":{{ int .Values.port }}"
            - name: CPU_REAPER_SAMPLE_INTERVAL
              value: {{ .Values.sampleInterval | quote }}
            - name: CPU_REAPER_DRY_RUN
              value: {{ .Values.dryRun | quote }}
            - name: CPU_REAPER_LOG_FORMAT
              value: {{ .Values.logFormat | quote }}
            - name: CPU_REAPER_LOG_LEVEL
              value: {{ .Values.logLevel | quote }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ int .Values.port }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cgroup
              mountPath: /host/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            {{- if .Values.diagnosis.enabled }}
            - name: proc
              mountPath: /host/proc
              readOnly: true
              recursiveReadOnly: IfPossible
            {{- end }}
        {{- if $inspector.enabled }}
            - name: inspector
              mountPath: /run/inspector
              readOnly: true
        - name: inspector
          image: {{ include "cpu-reaper.image" $ | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/cpu-reaper-inspector, serve, --socket=/run/inspector/socket, --sys-kernel=/host/kernel]
          {{- with $inspector.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ include "cpu-reaper.inspectorCapabilities" $ }}
            {{- with include "cpu-reaper.inspectorSeccompProfile" $ | fromYaml }}
            seccompProfile:
              {{- toYaml . | nindent 14 }}
            {{- end }}
            {{- with $inspector.appArmorProfile }}
            appArmorProfile:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            - name: inspector
              mountPath: /run/inspector
            - name: kernel
              mountPath: /host/kernel
              readOnly: true
              recursiveReadOnly: IfPossible
            # A container that has a mount here gets no token.
            - name: no-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
        {{- end }}
      volumes:
        {{- if $inspector.enabled }}
        - name: inspector
          emptyDir: {}
        - name: no-token
          emptyDir: {}
        # For tracefs. Every node has the folder above it, so the pod also starts where tracefs is missing.
        - name: kernel
          hostPath:
            path: /sys/kernel
            type: Directory
        {{- end }}
        {{- if .Values.diagnosis.enabled }}
        - name: proc
          hostPath:
            path: /proc
            type: Directory
        {{- end }}
        - name: cgroup
          hostPath:
            path: {{ .Values.cgroupRoot | quote }}
            type: Directory
