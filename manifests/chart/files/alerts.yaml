# An alert about a reap or a hold has the label dry_run="true", and says so, if the policy or the agent is set to a dry
# run. Its namespace is the pod's, also under a cluster-wide policy.
# Each alert says what to do, so that it needs no link. The chart adds one to the runbook if it is given its address.
groups:
  - name: cpu-reaper
    rules:
      # One alert for each reap. The range keeps it firing when the agent restarts and forgets the reap.
      - alert: CpuReaperPodReaped
        expr: |
          max by (cluster, namespace, workload, pod, uid, policy, diagnosis, sign, location, dry_run) (
            label_replace(max_over_time(cpu_reaper_reap_timestamp_seconds[10m]), "dry_run", "", "dry_run", "false")
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}A pod of {{ $labels.workload }} in {{ $labels.namespace }}
            {{ if $labels.dry_run }}would have been{{ else }}was{{ end }} reaped
            (diagnosis: {{ $labels.diagnosis }}{{ with $labels.sign }}, {{ . }}{{ end }}){{ with $labels.location }}
            in {{ . }}{{ end }}.
          description: Pod {{ $labels.pod }} stayed over the CPU threshold of policy {{ $labels.policy }}.
          action: Run the command to see why, and which thread and code used the CPU.
          command: kubectl cpu-reaper explain -n {{ $labels.namespace }} {{ $labels.pod }}
      # An agent that restarts has to judge the pod again. So once this fires, it lasts while the pod stays hot.
      - alert: CpuReaperStuckPodHeld
        expr: |
          count by (cluster, namespace, workload, diagnosis, sign, dry_run) (
            label_replace(cpu_reaper_stuck_held, "dry_run", "", "dry_run", "false")
          )
          or count by (cluster, namespace, workload, diagnosis, sign, dry_run) (
            label_replace(max_over_time(cpu_reaper_stuck_held[1d]), "dry_run", "", "dry_run", "false")
            and on (cluster, namespace, pod) max_over_time(cpu_reaper_pod_window_filled_ratio[5m])
            unless on (cluster, namespace, pod) cpu_reaper_pod_diagnosis{diagnosis="working"}
          )
          and on (cluster, namespace, workload, dry_run) ALERTS{alertname="CpuReaperStuckPodHeld", alertstate="firing"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}A pod of {{ $labels.workload }} in {{ $labels.namespace }}
            is {{ $labels.diagnosis }}{{ with $labels.sign }} ({{ . }}){{ end }},
            and a guard keeps it from being reaped.
          # The line can change while the pod is held. As a label it would start the alert anew.
          description: >-
            It has been held for 15 minutes or more. Its report says by which guard.{{ with printf
            "cpu_reaper_stuck_held{cluster=%q, namespace=%q, workload=%q, location!=''}"
            $labels.cluster $labels.namespace $labels.workload | query }}
            It is stuck in {{ first . | label "location" }}.{{ end }}
          action: Lift the guard that the command names, or delete the pod by hand.
          command: kubectl cpu-reaper explain -n {{ $labels.namespace }} {{ $labels.workload }}
      # Most pods that are ignored or spared are hot on purpose. The sign can change, so it is no label.
      - alert: CpuReaperSuspectPod
        expr: |
          count by (cluster, namespace, workload, dry_run) (
            label_replace(
              max_over_time(cpu_reaper_suspect_held{reason!~"ignored|spared|suspended"}[5m]),
              "dry_run", "", "dry_run", "false"
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}A pod of {{ $labels.workload }} in {{ $labels.namespace }}
            looks stuck, and is left running.
          description: >-
            It has been a suspect for ten minutes or more. Honest work can look the same, so a person has to
            decide.{{ with printf
            "cpu_reaper_suspect_held{cluster=%q, namespace=%q, workload=%q, location!=''}"
            $labels.cluster $labels.namespace $labels.workload | query }}
            It runs in {{ first . | label "location" }}.{{ end }}
          action: Delete the pod if it is stuck. The command shows how to annotate it for the next time.
          command: kubectl cpu-reaper explain -n {{ $labels.namespace }} {{ $labels.workload }}
      # One alert for a workload, however often its containers restart.
      - alert: CpuReaperRestartedWhileHot
        expr: count by (cluster, namespace, workload) (max_over_time(cpu_reaper_restart_timestamp_seconds[10m]))
        labels:
          severity: info
        annotations:
          summary: A container of {{ $labels.workload }} in {{ $labels.namespace }} restarted while it was hot.
          description: >-
            It was killed or crashed before any policy acted, as after a failed liveness probe.{{ with printf
            "max_over_time(cpu_reaper_restart_timestamp_seconds{cluster=%q, namespace=%q, workload=%q,
            location!=''}[10m])" $labels.cluster $labels.namespace $labels.workload | query }}
            It was running in {{ first . | label "location" }}.{{ end }}
          action: Run the command to see how it ended, and its last stack.
          command: kubectl cpu-reaper explain -n {{ $labels.namespace }} {{ $labels.workload }}
      - alert: CpuReaperKillLoop
        expr: |
          sum by (cluster, namespace, policy) (increase(cpu_reaper_replacements_reaped_total[1h])) > 0
          or count by (cluster, namespace, policy, dry_run) (
            label_replace(
              max_over_time(cpu_reaper_held{reason="kill_loop"}[15m])
              and on (cluster, instance, namespace, policy) last_over_time(cpu_reaper_policy_dry_run[15m]) == 1,
              "dry_run", "true", "", ""
            )
            or ignoring (dry_run) max_over_time(cpu_reaper_held{reason="kill_loop"}[15m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}Replacements of reaped pods turn hot too.
          description: A workload in {{ $labels.namespace }} keeps turning hot under policy {{ $labels.policy }}.
          action: Roll back the workload's last change, or raise its limit. The command lists the workloads.
          command: kubectl get crr -n {{ $labels.namespace }}
      - alert: CpuReaperOverloadHold
        expr: |
          count by (cluster, namespace, policy, dry_run) (
            label_replace(
              cpu_reaper_held{reason="overload"}
              and on (cluster, instance, namespace, policy) cpu_reaper_policy_dry_run == 1, "dry_run", "true", "", ""
            )
            or ignoring (dry_run) cpu_reaper_held{reason="overload"}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}Too many of a workload's replicas are at their CPU limit.
          description: Policy {{ $labels.policy }} holds {{ $value }} overloaded pods in {{ $labels.namespace }}.
          action: The command lists the pods. Run explain on their workload to see what it needs.
          command: kubectl cpu-reaper top -n {{ $labels.namespace }}
      - alert: CpuReaperSwapUnfinished
        expr: max by (cluster, namespace, pod, policy) (cpu_reaper_held{reason="swap_unfinished"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A dry run has left a pod in {{ $labels.namespace }} running outside its ReplicaSet.
          description: Policy {{ $labels.policy }} began to replace pod {{ $labels.pod }} before the dry run started.
          action: End the dry run, or delete the pod once its Deployment's replicas are all Ready.
          command: kubectl cpu-reaper explain -n {{ $labels.namespace }} {{ $labels.pod }}
      - alert: CpuReaperEvictionsRefused
        expr: |
          count by (cluster, namespace, policy, reason, dry_run) (
            label_replace(
              cpu_reaper_held{reason=~"disruption_budget|conflicting_budgets|denied"}
              and on (cluster, instance, namespace, policy) cpu_reaper_policy_dry_run == 1, "dry_run", "true", "", ""
            )
            or ignoring (dry_run) cpu_reaper_held{reason=~"disruption_budget|conflicting_budgets|denied"}
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.dry_run }}Dry run: {{ end }}The API server refuses to remove a runaway.
          description: Policy {{ $labels.policy }} is refused in {{ $labels.namespace }} ({{ $labels.reason }}).
          action: Find the pod with the command. Then kubectl cpu-reaper explain POD quotes the refusal.
          command: kubectl cpu-reaper top -n {{ $labels.namespace }}
      - alert: CpuReaperPaused
        expr: max by (cluster) (cpu_reaper_paused) == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: Reaping has been paused for two hours.
          description: No runaway is removed while the ConfigMap cpu-reaper-pause exists.
          action: To resume, delete that ConfigMap. The command shows what would then be reaped.
          command: kubectl cpu-reaper top -A
      - alert: CpuReaperPodsUnmeasured
        expr: count by (cluster, node, reason) (cpu_reaper_pod_unmeasured and cpu_reaper_pod_unmeasured offset 5m)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The agent cannot measure some pods, so it would miss a runaway among them.
          description: On {{ $labels.node }}, {{ $value }} pods are not measured ({{ $labels.reason }}).
          action: Find the pods with the command. Then kubectl cpu-reaper explain POD gives the cause.
          command: kubectl cpu-reaper top --limit 0 --node {{ $labels.node }}
      - alert: CpuReaperCannotDiagnose
        expr: |
          max by (cluster, node) (cpu_reaper_diagnosis_pods{readable="false"}) > 0
          unless max by (cluster, node) (cpu_reaper_diagnosis_pods{readable="true"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot diagnose any pod, so onlyIfStuck reaps nothing on its node.
          description: On {{ $labels.node }}, /proc shows none of the {{ $value }} pods under such a policy.
          action: Under SELinux, set the chart's seLinuxOptions. Otherwise check its diagnosis.enabled.
          command: kubectl cpu-reaper top --node {{ $labels.node }}
      - alert: CpuReaperInspectorDown
        # One that crashes in a loop answers now and then.
        expr: |
          max by (cluster, node) (avg_over_time(cpu_reaper_inspector_up[10m])) < 0.5
          or max by (cluster, node) (changes(cpu_reaper_inspector_start_time_seconds[30m])) >= 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An inspector is down or keeps restarting, so stuck pods on its node may be missed.
          description: On {{ $labels.node }}, hot pods get no stack and their threads are not watched.
          action: Read the last state and the log of that pod's container named inspector.
          command: >-
            kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper --field-selector spec.nodeName={{ $labels.node }}
      - alert: CpuReaperInspectorRefused
        expr: max by (cluster, node, feature) (cpu_reaper_inspector_refused) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A node's kernel refuses what the inspector needs, so stuck pods there may be missed.
          description: On {{ $labels.node }}, the inspector cannot use {{ $labels.feature }}.
          action: The first log line of that pod's container named inspector gives the cause and what to set.
          command: >-
            kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper --field-selector spec.nodeName={{ $labels.node }}
      - alert: CpuReaperPolicyInvalid
        expr: min by (cluster, namespace, policy) (cpu_reaper_policy_valid) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A policy is invalid and does nothing.
          description: Policy {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.policy }} is invalid.
          action: Correct the field or the limit that its status names.
          command: >-
            kubectl describe {{ with $labels.namespace }}-n {{ . }} crp{{ else }}ccrp{{ end }}
            {{ reReplaceAll "^cluster/" "" $labels.policy }}
      - alert: CpuReaperAgentStalled
        expr: |
          max by (cluster, node) (
            cpu_reaper_sample_age_seconds > 3 * cpu_reaper_sample_interval_seconds + 10
            or up{job="cpu-reaper"} == 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An agent has stopped sampling or answering.
          description: Nothing watches the pods of {{ $labels.node }}.
          action: Check that the node is up, then read its agent's log.
          command: >-
            kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper
            --field-selector spec.nodeName={{ $labels.node }}
      - alert: CpuReaperSourceDown
        expr: min by (cluster, node, source) (cpu_reaper_source_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot use the API server.
          description: The agent on {{ $labels.node }} keeps failing on {{ $labels.source }}.
          action: Read the line "source failed" in the agent's log. The cause is usually RBAC or a CRD.
          command: >-
            kubectl get pods -A -l app.kubernetes.io/name=cpu-reaper
            --field-selector spec.nodeName={{ $labels.node }}
