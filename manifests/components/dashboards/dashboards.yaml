# Generated from manifests/chart by python3 -m scripts.generate. Do not edit.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "cpu-reaper-dashboards"
  namespace: "cpu-reaper"
  labels:
    app.kubernetes.io/name: cpu-reaper
    grafana_dashboard: "1"
data:
  cpu-reaper-fleet.json: |
    {
      "annotations": {},
      "editable": true,
      "fiscalYearStartMonth": 0,
      "graphTooltip": 1,
      "panels": [
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Reaps and restarts in the time shown, and the pods that are stuck or suspects now.",
          "fieldConfig": {
            "defaults": {
              "unit": "short"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byName",
                  "options": "pod"
                },
                "properties": [
                  {
                    "id": "links",
                    "value": [
                      {
                        "title": "Show this pod",
                        "url": "/d/cpu-reaper-pod?${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-pod=${__data.fields.pod}"
                      }
                    ]
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 9,
            "w": 24,
            "x": 0,
            "y": 0
          },
          "id": 1,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "label_replace(count by (namespace, workload, location) (max_over_time(cpu_reaper_reap_timestamp_seconds{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\", dry_run=\"false\"}[$__range])), \"what\", \"reaped\", \"\", \"\") or label_replace(count by (namespace, workload, location) (max_over_time(cpu_reaper_reap_timestamp_seconds{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\", dry_run=\"true\"}[$__range])), \"what\", \"would have been reaped\", \"\", \"\") or label_replace(count by (namespace, workload, location) (cpu_reaper_stuck_held{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"}), \"what\", \"stuck and held\", \"\", \"\") or label_replace(count by (namespace, workload, location) (cpu_reaper_suspect_held{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\", reason!~\"ignored|spared|suspended\"}), \"what\", \"suspect\", \"\", \"\") or label_replace(count by (namespace, workload, location) (max_over_time(cpu_reaper_restart_timestamp_seconds{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"}[$__range])), \"what\", \"restarted while hot\", \"\", \"\")",
              "format": "table",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Workloads that need their owner",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "indexByName": {
                  "Value": 7,
                  "location": 6,
                  "namespace": 0,
                  "pod": 2,
                  "policy": 3,
                  "reason": 4,
                  "what": 5,
                  "workload": 1
                },
                "renameByName": {
                  "Value": "pods"
                }
              }
            },
            {
              "id": "sortBy",
              "options": {
                "sort": [
                  {
                    "desc": true,
                    "field": "pods"
                  }
                ]
              }
            }
          ],
          "transparent": false,
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Pods removed in the time shown.",
          "fieldConfig": {
            "defaults": {
              "decimals": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 6,
            "x": 0,
            "y": 9
          },
          "id": 2,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "round(sum(increase(cpu_reaper_reaps_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\", result=\"done\"}[$__range])))",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Reaped",
          "transformations": [],
          "transparent": false,
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "By dry runs, in the time shown.",
          "fieldConfig": {
            "defaults": {
              "decimals": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 6,
            "x": 6,
            "y": 9
          },
          "id": 3,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "round(sum(increase(cpu_reaper_reaps_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\", result=\"dry_run\"}[$__range])))",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Would have been reaped",
          "transformations": [],
          "transparent": false,
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "A runaway among these is missed.",
          "fieldConfig": {
            "defaults": {
              "decimals": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 6,
            "x": 12,
            "y": 9
          },
          "id": 4,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "count(cpu_reaper_pod_unmeasured{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"}) or 0 * count(cpu_reaper_build_info{job=\"cpu-reaper\", cluster=\"$cluster\"})",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Unmeasured pods",
          "transformations": [],
          "transparent": false,
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Agents that answered their last scrape.",
          "fieldConfig": {
            "defaults": {
              "decimals": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 4,
            "w": 6,
            "x": 18,
            "y": 9
          },
          "id": 5,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum(up{job=\"cpu-reaper\", cluster=\"$cluster\"})",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Agents up",
          "transformations": [],
          "transparent": false,
          "type": "stat"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "How much of forSeconds has been hot.",
          "fieldConfig": {
            "defaults": {
              "unit": "percentunit"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byName",
                  "options": "pod"
                },
                "properties": [
                  {
                    "id": "links",
                    "value": [
                      {
                        "title": "Show this pod",
                        "url": "/d/cpu-reaper-pod?${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-pod=${__data.fields.pod}"
                      }
                    ]
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 9,
            "w": 12,
            "x": 0,
            "y": 13
          },
          "id": 6,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "topk(20, max by (namespace, pod, policy) (cpu_reaper_pod_window_filled_ratio{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"}))",
              "format": "table",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Nearest to being reaped",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "indexByName": {
                  "Value": 7,
                  "location": 6,
                  "namespace": 0,
                  "pod": 2,
                  "policy": 3,
                  "reason": 4,
                  "what": 5,
                  "workload": 1
                },
                "renameByName": {
                  "Value": "window filled"
                }
              }
            },
            {
              "id": "sortBy",
              "options": {
                "sort": [
                  {
                    "desc": true,
                    "field": "window filled"
                  }
                ]
              }
            }
          ],
          "transparent": false,
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Pods that violate a policy, and the guard that holds them.",
          "fieldConfig": {
            "defaults": {
              "unit": "bool"
            },
            "overrides": [
              {
                "matcher": {
                  "id": "byName",
                  "options": "pod"
                },
                "properties": [
                  {
                    "id": "links",
                    "value": [
                      {
                        "title": "Show this pod",
                        "url": "/d/cpu-reaper-pod?${datasource:queryparam}&${cluster:queryparam}&var-namespace=${__data.fields.namespace}&var-pod=${__data.fields.pod}"
                      }
                    ]
                  }
                ]
              }
            ]
          },
          "gridPos": {
            "h": 9,
            "w": 12,
            "x": 12,
            "y": 13
          },
          "id": 7,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max by (namespace, pod, policy, reason) (cpu_reaper_held{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"})",
              "format": "table",
              "instant": true,
              "range": false,
              "refId": "A"
            }
          ],
          "title": "Held now",
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": {
                  "Time": true
                },
                "indexByName": {
                  "Value": 7,
                  "location": 6,
                  "namespace": 0,
                  "pod": 2,
                  "policy": 3,
                  "reason": 4,
                  "what": 5,
                  "workload": 1
                },
                "renameByName": {
                  "Value": "held"
                }
              }
            },
            {
              "id": "sortBy",
              "options": {
                "sort": [
                  {
                    "desc": true,
                    "field": "held"
                  }
                ]
              }
            }
          ],
          "transparent": false,
          "type": "table"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Requests to remove a pod, by action and result.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 0,
            "y": 22
          },
          "id": 8,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum by (action, result) (increase(cpu_reaper_reaps_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"}[$__rate_interval]))",
              "instant": false,
              "legendFormat": "{{action}} {{result}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Reaps",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Pods held at each moment.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 12,
            "y": 22
          },
          "id": 9,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "count by (reason) (cpu_reaper_held{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=~\"$namespace\"})",
              "instant": false,
              "legendFormat": "{{reason}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Holds by reason",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "collapsed": false,
          "gridPos": {
            "h": 1,
            "w": 24,
            "x": 0,
            "y": 30
          },
          "id": 10,
          "panels": [],
          "title": "Agent health",
          "type": "row"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Above the sample interval, an agent is late.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "s"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 6,
            "x": 0,
            "y": 31
          },
          "id": 11,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "topk(10, max by (node) (cpu_reaper_sample_age_seconds{job=\"cpu-reaper\", cluster=\"$cluster\"}))",
              "instant": false,
              "legendFormat": "{{node}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Age of the last sample",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Failed lists, watches and writes.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "ops"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 6,
            "x": 6,
            "y": 31
          },
          "id": 12,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum by (source) (rate(cpu_reaper_source_errors_total{job=\"cpu-reaper\", cluster=\"$cluster\"}[$__rate_interval]))",
              "instant": false,
              "legendFormat": "{{source}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "API failures",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "In cores, for the ten busiest.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 6,
            "x": 12,
            "y": 31
          },
          "id": 13,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "topk(10, max by (node) (rate(process_cpu_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\"}[$__rate_interval])))",
              "instant": false,
              "legendFormat": "{{node}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Agent CPU",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Resident, for the ten largest.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "bytes"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 6,
            "x": 18,
            "y": 31
          },
          "id": 14,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "topk(10, max by (node) (process_resident_memory_bytes{job=\"cpu-reaper\", cluster=\"$cluster\"}))",
              "instant": false,
              "legendFormat": "{{node}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Agent memory",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        }
      ],
      "refresh": "30s",
      "schemaVersion": 36,
      "style": "dark",
      "tags": [
        "kubernetes",
        "cpu-reaper"
      ],
      "templating": {
        "list": [
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "hide": 0,
            "id": "datasource",
            "includeAll": false,
            "label": "Data source",
            "multi": false,
            "name": "datasource",
            "query": "prometheus",
            "skipUrlSync": false,
            "type": "datasource"
          },
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "hide": 0,
            "id": "cluster",
            "includeAll": false,
            "label": "cluster",
            "multi": false,
            "name": "cluster",
            "query": "label_values(cpu_reaper_build_info{job=\"cpu-reaper\"}, cluster)",
            "refresh": 2,
            "skipUrlSync": false,
            "sort": 1,
            "type": "query"
          },
          {
            "allValue": ".+",
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "hide": 0,
            "id": "namespace",
            "includeAll": true,
            "label": "namespace",
            "multi": true,
            "name": "namespace",
            "query": "label_values(cpu_reaper_pod_cpu_usage_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\"}, namespace)",
            "refresh": 2,
            "skipUrlSync": false,
            "sort": 1,
            "type": "query"
          }
        ]
      },
      "time": {
        "from": "now-1h",
        "to": "now"
      },
      "timezone": "utc",
      "title": "Kubernetes / CPU Reaper / Fleet",
      "uid": "cpu-reaper-fleet"
    }
  cpu-reaper-pod.json: |
    {
      "annotations": {
        "list": [
          {
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "enable": true,
            "expr": "increase(cpu_reaper_reaps_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", result=~\"done|dry_run\"}[$__rate_interval]) > 0 and on (node, policy) max_over_time(cpu_reaper_pod_window_filled_ratio{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"}[$__rate_interval])",
            "hide": false,
            "iconColor": "red",
            "name": "Reaps on its node while it was hot",
            "textFormat": "{{policy}}",
            "titleFormat": "{{result}}"
          }
        ]
      },
      "editable": true,
      "fiscalYearStartMonth": 0,
      "graphTooltip": 1,
      "panels": [
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "In cores.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 16,
            "x": 0,
            "y": 0
          },
          "id": 1,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum(rate(cpu_reaper_pod_cpu_usage_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"}[$__rate_interval]))",
              "instant": false,
              "legendFormat": "use",
              "range": true,
              "refId": "A"
            },
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max(cpu_reaper_pod_cpu_basis_cores{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "basis",
              "range": true,
              "refId": "B"
            },
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "(max by (policy) (cpu_reaper_policy_threshold_ratio{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\"}) and on (policy) max by (policy) (cpu_reaper_pod_over_threshold_seconds{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})) * on () group_left () max(cpu_reaper_pod_cpu_basis_cores{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "threshold of {{policy}}",
              "range": true,
              "refId": "C"
            }
          ],
          "title": "Use against basis and threshold",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "Whether it was stuck, a suspect or working, while it stayed hot.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "bool"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 8,
            "x": 16,
            "y": 0
          },
          "id": 2,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max by (diagnosis) (cpu_reaper_pod_diagnosis{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "{{diagnosis}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Diagnosis",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "In cores.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "short"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 0,
            "y": 8
          },
          "id": 3,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum by (container) (rate(cpu_reaper_container_cpu_usage_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"}[$__rate_interval]))",
              "instant": false,
              "legendFormat": "{{container}}",
              "range": true,
              "refId": "A"
            },
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max by (container) (cpu_reaper_container_cpu_basis_cores{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "basis of {{container}}",
              "range": true,
              "refId": "B"
            }
          ],
          "title": "Use by container",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "The share of quota periods that were throttled.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "percentunit"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 12,
            "y": 8
          },
          "id": 4,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "sum by (container) (rate(cpu_reaper_container_cpu_throttled_periods_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"}[$__rate_interval])) / sum by (container) (rate(cpu_reaper_container_cpu_periods_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"}[$__rate_interval]))",
              "instant": false,
              "legendFormat": "{{container}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Throttling",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "At forSeconds, the pod violates.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "s"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 0,
            "y": 16
          },
          "id": 5,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max by (policy) (cpu_reaper_pod_over_threshold_seconds{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "{{policy}}",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Time over the threshold",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        },
        {
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "description": "The guards that held the pod while it violated.",
          "fieldConfig": {
            "defaults": {
              "custom": {
                "fillOpacity": 10
              },
              "min": 0,
              "unit": "bool"
            },
            "overrides": []
          },
          "gridPos": {
            "h": 8,
            "w": 12,
            "x": 12,
            "y": 16
          },
          "id": 6,
          "repeatDirection": "h",
          "targets": [
            {
              "datasource": {
                "type": "prometheus",
                "uid": "${datasource}"
              },
              "expr": "max by (policy, reason) (cpu_reaper_held{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\", pod=\"$pod\"})",
              "instant": false,
              "legendFormat": "{{reason}} ({{policy}})",
              "range": true,
              "refId": "A"
            }
          ],
          "title": "Holds",
          "transformations": [],
          "transparent": false,
          "type": "timeseries"
        }
      ],
      "refresh": "30s",
      "schemaVersion": 36,
      "style": "dark",
      "tags": [
        "kubernetes",
        "cpu-reaper"
      ],
      "templating": {
        "list": [
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "hide": 0,
            "id": "datasource",
            "includeAll": false,
            "label": "Data source",
            "multi": false,
            "name": "datasource",
            "query": "prometheus",
            "skipUrlSync": false,
            "type": "datasource"
          },
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "hide": 0,
            "id": "cluster",
            "includeAll": false,
            "label": "cluster",
            "multi": false,
            "name": "cluster",
            "query": "label_values(cpu_reaper_build_info{job=\"cpu-reaper\"}, cluster)",
            "refresh": 2,
            "skipUrlSync": false,
            "sort": 1,
            "type": "query"
          },
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "hide": 0,
            "id": "namespace",
            "includeAll": false,
            "label": "namespace",
            "multi": false,
            "name": "namespace",
            "query": "label_values(cpu_reaper_pod_cpu_usage_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\"}, namespace)",
            "refresh": 2,
            "skipUrlSync": false,
            "sort": 1,
            "type": "query"
          },
          {
            "auto": false,
            "auto_count": 30,
            "auto_min": "10s",
            "datasource": {
              "type": "prometheus",
              "uid": "${datasource}"
            },
            "hide": 0,
            "id": "pod",
            "includeAll": false,
            "label": "pod",
            "multi": false,
            "name": "pod",
            "query": "label_values(cpu_reaper_pod_cpu_usage_seconds_total{job=\"cpu-reaper\", cluster=\"$cluster\", namespace=\"$namespace\"}, pod)",
            "refresh": 2,
            "skipUrlSync": false,
            "sort": 1,
            "type": "query"
          }
        ]
      },
      "time": {
        "from": "now-1h",
        "to": "now"
      },
      "timezone": "utc",
      "title": "Kubernetes / CPU Reaper / Pod",
      "uid": "cpu-reaper-pod"
    }
