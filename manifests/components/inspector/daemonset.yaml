# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cpu-reaper
  namespace: cpu-reaper
spec:
  template:
    spec:
      hostPID: true
      containers:
        - name: cpu-reaper
          env:
            - name: CPU_REAPER_INSPECTOR_SOCKET
              value: /run/inspector/socket
          volumeMounts:
            - name: inspector
              mountPath: /run/inspector
              readOnly: true
        - name: inspector
          image: cpu-reaper:0.2.0
          imagePullPolicy: IfNotPresent
          command:
            - /cpu-reaper-inspector
            - serve
            - --socket=/run/inspector/socket
            - --sys-kernel=/host/kernel
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 8Mi
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
              add:
                - DAC_READ_SEARCH
                - PERFMON
                - SYS_PTRACE
          volumeMounts:
            - name: inspector
              mountPath: /run/inspector
            - name: kernel
              mountPath: /host/kernel
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: no-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: inspector
          emptyDir: {}
        - name: no-token
          emptyDir: {}
        - name: kernel
          hostPath:
            path: /sys/kernel
            type: Directory
