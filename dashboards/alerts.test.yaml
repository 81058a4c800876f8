# Each case has a series that must fire its alert, and a similar one that must not.
rule_files: [alerts.yaml]
tests:
  - name: CpuReaperPodReaped, with an agent that restarts after the first reap
    interval: 1m
    input_series:
      - series: >-
          cpu_reaper_reap_timestamp_seconds{namespace="shop", workload="StatefulSet/db", pod="db-0", uid="1",
          policy="cluster/all", diagnosis="stuck", dry_run="false", instance="old"}
        values: _ 60 stale
      - series: >-
          cpu_reaper_reap_timestamp_seconds{namespace="shop", workload="StatefulSet/db", pod="db-0", uid="2",
          policy="try", diagnosis="unknown", location="sum (db.c:7)", dry_run="true", instance="new"}
        values: _x5 300x9 stale
    alert_rule_test:
      - alertname: CpuReaperPodReaped
        eval_time: 1m
        exp_alerts:
          - &first
            exp_labels: {severity: warning, namespace: shop, workload: StatefulSet/db, pod: db-0, uid: "1",
                         policy: cluster/all, diagnosis: stuck}
            exp_annotations:
              summary: "A pod of StatefulSet/db in shop was reaped (diagnosis: stuck)."
              description: Pod db-0 stayed over the CPU threshold of policy cluster/all.
              action: Run the command to see why, and which thread and code used the CPU.
              command: kubectl cpu-reaper explain -n shop db-0
      - alertname: CpuReaperPodReaped
        eval_time: 8m
        exp_alerts:
          - *first
          - exp_labels: {severity: warning, namespace: shop, workload: StatefulSet/db, pod: db-0, uid: "2",
                         policy: try, diagnosis: unknown, location: "sum (db.c:7)", dry_run: "true"}
            exp_annotations:
              summary: >-
                Dry run: A pod of StatefulSet/db in shop would have been reaped (diagnosis: unknown) in sum (db.c:7).
              description: Pod db-0 stayed over the CPU threshold of policy try.
              action: Run the command to see why, and which thread and code used the CPU.
              command: kubectl cpu-reaper explain -n shop db-0
      - alertname: CpuReaperPodReaped
        eval_time: 26m
        exp_alerts: []
  - name: CpuReaperStuckPodHeld
    interval: 1m
    input_series:
      # Its guard changes, its agent restarts at 20m, and it is gone at 40m.
      - series: >-
          cpu_reaper_stuck_held{namespace="shop", workload="Deployment/web", pod="a", reason="cooldown",
          diagnosis="stuck", dry_run="false", instance="old"}
        values: 1x7 stale
      - series: >-
          cpu_reaper_stuck_held{namespace="shop", workload="Deployment/web", pod="a", reason="not_ready",
          diagnosis="stuck", location="check (shop.py:4)", dry_run="false", instance="old"}
        values: _x8 1x12 stale
      - series: cpu_reaper_pod_window_filled_ratio{namespace="shop", pod="a"}
        values: 1x20 stale _ 0.1x17 stale
      # Held only briefly, though it stays hot.
      - series: >-
          cpu_reaper_stuck_held{namespace="shop", workload="Deployment/brief", pod="b", reason="cooldown",
          diagnosis="stuck", dry_run="false", instance="old"}
        values: 1x5 stale
      - series: cpu_reaper_pod_window_filled_ratio{namespace="shop", pod="b"}
        values: 1x60
      # It begins to work again at 20m.
      - series: >-
          cpu_reaper_stuck_held{namespace="shop", workload="Deployment/try", pod="c", reason="spared",
          diagnosis="stuck", dry_run="true", instance="old"}
        values: 1x20 stale
      - series: cpu_reaper_pod_window_filled_ratio{namespace="shop", pod="c"}
        values: 1x60
      - series: cpu_reaper_pod_diagnosis{namespace="shop", pod="c", diagnosis="working"}
        values: _x21 1x40
    alert_rule_test:
      - alertname: CpuReaperStuckPodHeld
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperStuckPodHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: &web {severity: warning, namespace: shop, workload: Deployment/web, diagnosis: stuck}
            exp_annotations:
              summary: A pod of Deployment/web in shop is stuck, and a guard keeps it from being reaped.
              description: >-
                It has been held for 15 minutes or more. Its report says by which guard.
                It is stuck in check (shop.py:4).
              action: Lift the guard that the command names, or delete the pod by hand.
              command: kubectl cpu-reaper explain -n shop Deployment/web
          - exp_labels: {severity: warning, namespace: shop, workload: Deployment/try, diagnosis: stuck,
                         dry_run: "true"}
            exp_annotations:
              summary: "Dry run: A pod of Deployment/try in shop is stuck, and a guard keeps it from being reaped."
              description: It has been held for 15 minutes or more. Its report says by which guard.
              action: Lift the guard that the command names, or delete the pod by hand.
              command: kubectl cpu-reaper explain -n shop Deployment/try
      - alertname: CpuReaperStuckPodHeld
        eval_time: 35m
        exp_alerts:
          - exp_labels: *web
            exp_annotations:
              summary: A pod of Deployment/web in shop is stuck, and a guard keeps it from being reaped.
              description: It has been held for 15 minutes or more. Its report says by which guard.
              action: Lift the guard that the command names, or delete the pod by hand.
              command: kubectl cpu-reaper explain -n shop Deployment/web
      - alertname: CpuReaperStuckPodHeld
        eval_time: 47m
        exp_alerts: []
  - name: CpuReaperSuspectPod
    interval: 1m
    input_series:
      # Its sign and its line change at 8m.
      - series: >-
          cpu_reaper_suspect_held{namespace="shop", workload="Deployment/web", pod="a", reason="undiagnosed",
          sign="floods_log", location="check (shop.py:4)", dry_run="false"}
        values: 1x7 stale
      - series: >-
          cpu_reaper_suspect_held{namespace="shop", workload="Deployment/web", pod="a", reason="undiagnosed",
          sign="no_input_or_output", location="check (shop.py:5)", dry_run="false"}
        values: _x8 1x12 stale
      - series: cpu_reaper_suspect_held{namespace="shop", workload="Job/solver", reason="spared", dry_run="false"}
        values: 1x60
      - series: cpu_reaper_suspect_held{namespace="shop", workload="Deployment/brief", reason="undiagnosed"}
        values: 1x5 stale
    alert_rule_test:
      - alertname: CpuReaperSuspectPod
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperSuspectPod
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: Deployment/web}
            exp_annotations:
              summary: A pod of Deployment/web in shop looks stuck, and is left running.
              description: >-
                It has been a suspect for ten minutes or more. Honest work can look the same, so a person has to
                decide. It runs in check (shop.py:5).
              action: Delete the pod if it is stuck. The command shows how to annotate it for the next time.
              command: kubectl cpu-reaper explain -n shop Deployment/web
      - alertname: CpuReaperSuspectPod
        eval_time: 27m
        exp_alerts: []
  - name: CpuReaperRestartedWhileHot
    interval: 1m
    input_series:
      - series: >-
          cpu_reaper_restart_timestamp_seconds{namespace="shop", workload="Deployment/web", pod="a",
          location="check (shop.js:4)"}
        values: _x2 100x10 stale
      - series: cpu_reaper_restart_timestamp_seconds{namespace="shop", workload="Deployment/web", pod="b"}
        values: _x3 160x10 stale
    alert_rule_test:
      - alertname: CpuReaperRestartedWhileHot
        eval_time: 1m
        exp_alerts: []
      - alertname: CpuReaperRestartedWhileHot
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, workload: Deployment/web}
            exp_annotations:
              summary: A container of Deployment/web in shop restarted while it was hot.
              description: >-
                It was killed or crashed before any policy acted, as after a failed liveness probe.
                It was running in check (shop.js:4).
              action: Run the command to see how it ended, and its last stack.
              command: kubectl cpu-reaper explain -n shop Deployment/web
      - alertname: CpuReaperRestartedWhileHot
        eval_time: 25m
        exp_alerts: []
  - name: CpuReaperKillLoop
    interval: 1m
    input_series:
      - series: cpu_reaper_replacements_reaped_total{namespace="shop", policy="reaping"}
        values: 0x5 1x30
      - series: cpu_reaper_replacements_reaped_total{namespace="shop", policy="long-ago"}
        values: 3x35
      - series: cpu_reaper_held{namespace="shop", pod="a", policy="holding", reason="kill_loop"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="b", policy="pacing", reason="cooldown"}
        values: 1x30
    alert_rule_test:
      - alertname: CpuReaperKillLoop
        eval_time: 4m
        exp_alerts: []
      - alertname: CpuReaperKillLoop
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: reaping}
            exp_annotations:
              summary: Replacements of reaped pods turn hot too.
              description: A workload in shop keeps turning hot under policy reaping.
              action: Roll back the workload's last change, or raise its limit. The command lists the workloads.
              command: kubectl get crr -n shop
          - exp_labels: {severity: warning, namespace: shop, policy: holding}
            exp_annotations:
              summary: Replacements of reaped pods turn hot too.
              description: A workload in shop keeps turning hot under policy holding.
              action: Roll back the workload's last change, or raise its limit. The command lists the workloads.
              command: kubectl get crr -n shop
  - name: CpuReaperOverloadHold
    interval: 1m
    input_series:
      - series: cpu_reaper_held{namespace="shop", pod="a", policy="web", reason="overload"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="b", policy="web", reason="overload"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="c", policy="peak", reason="overload"}
        values: 1x3 stale
    alert_rule_test:
      - alertname: CpuReaperOverloadHold
        eval_time: 9m
        exp_alerts: []
      - alertname: CpuReaperOverloadHold
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: web}
            exp_annotations:
              summary: Too many of a workload's replicas are at their CPU limit.
              description: Policy web holds 2 overloaded pods in shop.
              action: The command lists the pods. Run explain on their workload to see what it needs.
              command: kubectl cpu-reaper top -n shop
  - name: CpuReaperSwapUnfinished
    interval: 1m
    input_series:
      - series: cpu_reaper_held{namespace="shop", pod="a", policy="web", reason="swap_unfinished"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="b", policy="web", reason="replacing"}
        values: 1x30
    alert_rule_test:
      - alertname: CpuReaperSwapUnfinished
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperSwapUnfinished
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: a, policy: web}
            exp_annotations:
              summary: A dry run has left a pod in shop running outside its ReplicaSet.
              description: Policy web began to replace pod a before the dry run started.
              action: End the dry run, or delete the pod once its Deployment's replicas are all Ready.
              command: kubectl cpu-reaper explain -n shop a
  - name: CpuReaperEvictionsRefused
    interval: 1m
    input_series:
      - series: cpu_reaper_held{namespace="shop", pod="a", policy="web", reason="disruption_budget"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="b", policy="web", reason="ignored"}
        values: 1x30
    alert_rule_test:
      - alertname: CpuReaperEvictionsRefused
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperEvictionsRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: web, reason: disruption_budget}
            exp_annotations:
              summary: The API server refuses to remove a runaway.
              description: Policy web is refused in shop (disruption_budget).
              action: Find the pod with the command. Then kubectl cpu-reaper explain POD quotes the refusal.
              command: kubectl cpu-reaper top -n shop
  - name: CpuReaperPodsUnmeasured
    interval: 1m
    input_series:
      - series: cpu_reaper_pod_unmeasured{pod="a", node="n1", reason="no_cgroup"}
        values: 1x30
      - series: cpu_reaper_pod_unmeasured{pod="b", node="n1", reason="no_cgroup"}
        values: 1x30
      - series: cpu_reaper_pod_unmeasured{pod="starting", node="n2", reason="no_cgroup"}
        values: _x15 1 1 stale
    alert_rule_test:
      - alertname: CpuReaperPodsUnmeasured
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperPodsUnmeasured
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, reason: no_cgroup}
            exp_annotations:
              summary: The agent cannot measure some pods, so it would miss a runaway among them.
              description: On n1, 2 pods are not measured (no_cgroup).
              action: Find the pods with the command. Then kubectl cpu-reaper explain POD gives the cause.
              command: kubectl cpu-reaper top --limit 0 --node n1
  - name: CpuReaperCannotDiagnose
    interval: 1m
    input_series:
      - {series: 'cpu_reaper_diagnosis_pods{node="selinux", readable="false"}', values: 7x20}
      - {series: 'cpu_reaper_diagnosis_pods{node="selinux", readable="true"}', values: 0x20}
      - {series: 'cpu_reaper_diagnosis_pods{node="one-sandbox", readable="false"}', values: 1x20}
      - {series: 'cpu_reaper_diagnosis_pods{node="one-sandbox", readable="true"}', values: 6x20}
      - {series: 'cpu_reaper_diagnosis_pods{node="no-policy", readable="false"}', values: 0x20}
      - {series: 'cpu_reaper_diagnosis_pods{node="no-policy", readable="true"}', values: 0x20}
    alert_rule_test:
      - alertname: CpuReaperCannotDiagnose
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: selinux}
            exp_annotations:
              summary: An agent cannot diagnose any pod, so onlyIfStuck reaps nothing on its node.
              description: On selinux, /proc shows none of the 7 pods under such a policy.
              action: Under SELinux, set the chart's seLinuxOptions. Otherwise check its diagnosis.enabled.
              command: kubectl cpu-reaper top --node selinux
  - name: CpuReaperInspectorDown
    interval: 1m
    input_series:
      - {series: 'cpu_reaper_inspector_up{node="backs-off"}', values: 0x4 1 0x4 1 0x4 1 0x4 1}
      - {series: 'cpu_reaper_inspector_up{node="restarts"}', values: 1x23}
      - {series: 'cpu_reaper_inspector_start_time_seconds{node="restarts"}', values: 1x3 2x3 3x3 4x3 5x3 6x3}
      - {series: 'cpu_reaper_inspector_up{node="once"}', values: 0 1x9 0 1x11}
      - {series: 'cpu_reaper_inspector_start_time_seconds{node="once"}', values: _ 1x9 _ 2x11}
    alert_rule_test:
      - alertname: CpuReaperInspectorDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, node: backs-off}
            exp_annotations:
              summary: An inspector is down or keeps restarting, so stuck pods on its node may be missed.
              description: On backs-off, hot pods get no stack and their threads are not watched.
              action: Read the last state and the log of that pod's container named inspector.
              command: kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper --field-selector spec.nodeName=backs-off
          - exp_labels: {severity: warning, node: restarts}
            exp_annotations:
              summary: An inspector is down or keeps restarting, so stuck pods on its node may be missed.
              description: On restarts, hot pods get no stack and their threads are not watched.
              action: Read the last state and the log of that pod's container named inspector.
              command: kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper --field-selector spec.nodeName=restarts
  - name: CpuReaperInspectorRefused
    interval: 1m
    input_series:
      - {series: 'cpu_reaper_inspector_refused{node="debian", feature="sampling"}', values: 1x20}
      - {series: 'cpu_reaper_inspector_refused{node="fine", feature="sampling"}', values: 0x20}
    alert_rule_test:
      - alertname: CpuReaperInspectorRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: debian, feature: sampling}
            exp_annotations:
              summary: A node's kernel refuses what the inspector needs, so stuck pods there may be missed.
              description: On debian, the inspector cannot use sampling.
              action: The first log line of that pod's container named inspector gives the cause and what to set.
              command: kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper --field-selector spec.nodeName=debian
  - name: CpuReaperPolicyInvalid
    interval: 1m
    input_series:
      - series: cpu_reaper_policy_valid{namespace="shop", policy="bad", node="n1"}
        values: 0x30
      - series: cpu_reaper_policy_valid{namespace="shop", policy="bad", node="n2"}
        values: 0x30
      - series: cpu_reaper_policy_valid{policy="cluster/bad", node="n1"}
        values: 0x30
      - series: cpu_reaper_policy_valid{namespace="shop", policy="good", node="n1"}
        values: 1x30
    alert_rule_test:
      - alertname: CpuReaperPolicyInvalid
        eval_time: 9m
        exp_alerts: []
      - alertname: CpuReaperPolicyInvalid
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: bad}
            exp_annotations:
              summary: A policy is invalid and does nothing.
              description: Policy shop/bad is invalid.
              action: Correct the field or the limit that its status names.
              command: kubectl describe -n shop crp bad
          - exp_labels: {severity: warning, policy: cluster/bad}
            exp_annotations:
              summary: A policy is invalid and does nothing.
              description: Policy cluster/bad is invalid.
              action: Correct the field or the limit that its status names.
              command: kubectl describe ccrp bad
  - name: CpuReaperAgentStalled
    interval: 1m
    input_series:
      - series: cpu_reaper_sample_age_seconds{node="stuck"}
        values: 20+60x30
      - series: cpu_reaper_sample_interval_seconds{node="stuck"}
        values: 1x30
      - series: cpu_reaper_sample_age_seconds{node="slow-by-choice"}
        values: 50x30
      - series: cpu_reaper_sample_interval_seconds{node="slow-by-choice"}
        values: 60x30
      - series: up{job="cpu-reaper", node="dead"}
        values: 0x30
      - series: up{job="kubelet", node="other"}
        values: 0x30
    alert_rule_test:
      - alertname: CpuReaperAgentStalled
        eval_time: 4m
        exp_alerts: []
      - alertname: CpuReaperAgentStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: stuck}
            exp_annotations:
              summary: An agent has stopped sampling or answering.
              description: Nothing watches the pods of stuck.
              action: Check that the node is up, then read its agent's log.
              command: >-
                kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper
                --field-selector spec.nodeName=stuck
          - exp_labels: {severity: warning, node: dead}
            exp_annotations:
              summary: An agent has stopped sampling or answering.
              description: Nothing watches the pods of dead.
              action: Check that the node is up, then read its agent's log.
              command: >-
                kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper
                --field-selector spec.nodeName=dead
  - name: CpuReaperSourceDown
    interval: 1m
    input_series:
      - series: cpu_reaper_source_up{node="n1", source="pods"}
        values: 0x30
      - series: cpu_reaper_source_up{node="n2", source="pods"}
        values: 0x5 1x25
    alert_rule_test:
      - alertname: CpuReaperSourceDown
        eval_time: 14m
        exp_alerts: []
      - alertname: CpuReaperSourceDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, source: pods}
            exp_annotations:
              summary: An agent cannot use the API server.
              description: The agent on n1 keeps failing on pods.
              action: Read the line "source failed" in the agent's log. The cause is usually RBAC or a CRD.
              command: >-
                kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper
                --field-selector spec.nodeName=n1
  - name: CpuReaperPaused
    interval: 1m
    input_series:
      - series: cpu_reaper_paused{cluster="forgotten"}
        values: 1x130
      - series: cpu_reaper_paused{cluster="resumed"}
        values: 1x100 0x30
    alert_rule_test:
      - alertname: CpuReaperPaused
        eval_time: 119m
        exp_alerts: []
      - alertname: CpuReaperPaused
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: forgotten}
            exp_annotations:
              summary: Reaping has been paused for two hours.
              description: No runaway is removed while the ConfigMap cpu-reaper-pause exists.
              action: To resume, delete that ConfigMap. The command shows what would then be reaped.
              command: kubectl cpu-reaper top -A
  - name: A dry run's holds, under a cluster-wide policy
    interval: 1m
    input_series:
      - series: cpu_reaper_policy_dry_run{namespace="shop", policy="cluster/dry"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="kill_loop", policy="cluster/dry", reason="kill_loop"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="overload", policy="cluster/dry", reason="overload"}
        values: 1x30
      - series: cpu_reaper_held{namespace="shop", pod="denied", policy="cluster/dry", reason="denied"}
        values: 1x30
      - series: cpu_reaper_policy_dry_run{namespace="left", policy="cluster/dry"}
        values: 1x10 stale
      - series: cpu_reaper_held{namespace="left", pod="kill_loop", policy="cluster/dry", reason="kill_loop"}
        values: 1x10 stale
    alert_rule_test:
      - alertname: CpuReaperKillLoop
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: cluster/dry, dry_run: "true"}
            exp_annotations:
              summary: "Dry run: Replacements of reaped pods turn hot too."
              description: A workload in shop keeps turning hot under policy cluster/dry.
              action: Roll back the workload's last change, or raise its limit. The command lists the workloads.
              command: kubectl get crr -n shop
          - exp_labels: {severity: warning, namespace: left, policy: cluster/dry, dry_run: "true"}
            exp_annotations:
              summary: "Dry run: Replacements of reaped pods turn hot too."
              description: A workload in left keeps turning hot under policy cluster/dry.
              action: Roll back the workload's last change, or raise its limit. The command lists the workloads.
              command: kubectl get crr -n left
      - alertname: CpuReaperOverloadHold
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: cluster/dry, dry_run: "true"}
            exp_annotations:
              summary: "Dry run: Too many of a workload's replicas are at their CPU limit."
              description: Policy cluster/dry holds 1 overloaded pods in shop.
              action: The command lists the pods. Run explain on their workload to see what it needs.
              command: kubectl cpu-reaper top -n shop
      - alertname: CpuReaperEvictionsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, policy: cluster/dry, dry_run: "true", reason: denied}
            exp_annotations:
              summary: "Dry run: The API server refuses to remove a runaway."
              description: Policy cluster/dry is refused in shop (denied).
              action: Find the pod with the command. Then kubectl cpu-reaper explain POD quotes the refusal.
              command: kubectl cpu-reaper top -n shop
