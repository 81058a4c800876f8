# A scrape config for a Prometheus that runs in the cluster without the Prometheus Operator.
scrape_configs:
  - job_name: cpu-reaper
    # namespace and pod name the measured pod, not the agent's own.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [cpu-reaper]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: cpu-reaper;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
