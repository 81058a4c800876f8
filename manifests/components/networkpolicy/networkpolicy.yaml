# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "cpu-reaper"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: cpu-reaper
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
  egress:
    - ports:
        - port: 443
        - port: 6443
    # DNS, for an API server that is given by name.
    - ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
