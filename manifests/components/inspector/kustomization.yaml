# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: daemonset.yaml
