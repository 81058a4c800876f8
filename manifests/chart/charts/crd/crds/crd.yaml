apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: cpu-reaper
    reaper.cpu.limit.check/keep: "true"
  name: cpureaperpolicies.reaper.cpu.limit.check
spec:
  group: reaper.cpu.limit.check
  names:
    kind: CpuReaperPolicy
    plural: cpureaperpolicies
    shortNames:
    - crp
    singular: cpureaperpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.thresholdPercent
      name: Threshold
      type: integer
    - jsonPath: .spec.forSeconds
      name: For
      type: integer
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="ThresholdReachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.reaps
      name: Reaps
      type: integer
    - jsonPath: .status.dryRuns
      name: Dry-Runs
      type: integer
    - jsonPath: .status.lastReapTime
      name: Last-Reap
      type: date
    - jsonPath: .status.recentReaps[0].pod
      name: Last-Pod
      priority: 1
      type: string
    - jsonPath: .status.recentReaps[0].evidence.usagePercent
      name: Last-Percent
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Reaps the pods that stay at their CPU limit.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to watch, when one counts as a runaway, and what to do then.
            properties:
              action:
                default: Evict
                description: >-
                  Evict respects PodDisruptionBudgets. Delete does not. Replace starts the
                  replacement first, and evicts once that is Ready.
                enum:
                - Evict
                - Delete
                - Replace
                type: string
              activeWindows:
                description: Times at which pods may be reaped. Absent or empty means always.
                items:
                  properties:
                    begin:
                      default: 00:00
                      description: When it begins, as HH:MM.
                      maxLength: 5
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    days:
                      description: >-
                        The days on which it begins, such as Mon or Monday. Absent or empty means every
                        day.
                      items:
                        pattern: (?i)^((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)$
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    end:
                      default: "24:00"
                      description: When it ends, as HH:MM. A time before begin is on the next day.
                      maxLength: 5
                      pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    name:
                      description: Names the window, so that a patch can address it.
                      maxLength: 63
                      minLength: 1
                      type: string
                    timeZone:
                      default: UTC
                      description: An IANA time zone, such as Europe/Berlin.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: begin and end must differ; leave both out for the whole day
                    rule: self.begin != self.end
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              allowPodOverrides:
                default: false
                description: "Has no effect since 0.2.0: the annotation reaper.cpu.limit.check/for-seconds lengthens forSeconds under every policy."
                type: boolean
              budget:
                default: {}
                description: Limits on reaping, shared by all nodes.
                properties:
                  cooldownSeconds:
                    default: 60
                    description: The least time between two reaps in one workload.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxCooldownSeconds:
                    default: 3600
                    description: The ceiling for the kill-loop backoff, and for the wait for a Ready replacement.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxHotPercent:
                    description: >-
                      Hold when more than this share of a workload's replicas is hot, and more than
                      one is.
                    format: int64
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  maxPerHour:
                    default: 30
                    description: The most reaps by this policy in any hour.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              checkIntervalSeconds:
                default: 10
                description: >-
                  The stretch over which use is averaged; every such stretch must be hot. 0 means
                  10.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              containers:
                description: Settings for single containers, by name.
                items:
                  properties:
                    ignore:
                      default: false
                      description: Leave this container's use and limit out.
                      type: boolean
                    name:
                      description: The container's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    thresholdPercent:
                      description: Replaces the policy's threshold for this container.
                      format: int64
                      maximum: 1000000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              dryRun:
                default: false
                description: Pass the same guards and report, but remove nothing.
                type: boolean
              forSeconds:
                default: 60
                description: How long a pod must stay hot. 0 means one check interval.
                format: int64
                maximum: 86400.0
                minimum: 0.0
                type: integer
              gracePeriodSeconds:
                description: >-
                  Replaces the pod's own termination grace period. 0 is sent as 1, since 0 is a
                  force delete.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              keepSeconds:
                description: >-
                  Under Replace, how long to keep the old pod, out of its Services, for
                  debugging. Absent means 0.
                format: int64
                maximum: 86400.0
                minimum: 0.0
                type: integer
              nodeSelector:
                description: Limits the policy to nodes with these labels. Absent means every node.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              onlyIfStuck:
                description: >-
                  Reap only a pod that is diagnosed as stuck, and hold the others. Absent means
                  false.
                type: boolean
              podSelector:
                description: Selects pods by their labels. Absent selects none; {} selects all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              replaceTimeoutSeconds:
                description: >-
                  Under Replace, how long to wait for a Ready replacement before undoing the
                  swap. Absent means 300.
                format: int64
                maximum: 86400.0
                minimum: 1.0
                type: integer
              requireLimits:
                default: true
                description: >-
                  If true, containers without a CPU limit are left out. If false, their request
                  stands in.
                type: boolean
              scope:
                default: Pod
                description: Pod judges the containers together. Container judges each against its own limit.
                enum:
                - Pod
                - Container
                type: string
              spare:
                description: >-
                  Kinds of pod that are never reaped. Absent means Job, and Unowned too if the
                  policy is cluster-wide or its podSelector is {}. An empty list spares none.
                items:
                  enum:
                  - Unowned
                  - Job
                  - DaemonSet
                  - LocalStorage
                  - LastReady
                  type: string
                type: array
                x-kubernetes-list-type: set
              startupGraceSeconds:
                default: 0
                description: Use within this time after a container starts or restarts does not count.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              suspectForSeconds:
                description: >-
                  Under onlyIfStuck, also reap a pod that has been a suspect for this long. That
                  can be honest work which reads and writes nothing. It is at least forSeconds.
                  Absent means never.
                format: int64
                maximum: 86400.0
                minimum: 1.0
                type: integer
              suspend:
                default: false
                description: Measure, but never act.
                type: boolean
              thresholdCpu:
                description: >-
                  An amount of CPU, such as 900m or 1.5, at or over which a pod is hot too,
                  whatever its limit and request, and if it has none. Absent means that only
                  thresholdPercent counts.
                exclusiveMinimum: true
                minimum: 0.0
                pattern: >-
                  ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,4})?$
                x-kubernetes-preserve-unknown-fields: true
              thresholdPercent:
                default: 100
                description: CPU use, in percent of the limit, at or over which a pod is hot.
                format: int64
                maximum: 1000000.0
                minimum: 1.0
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the agents have made of this policy.
            properties:
              conditions:
                description: >-
                  Ready says what the policy does, and Stalled that it cannot work.
                  ThresholdReachable and LimitsOnly are warnings when False.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dryRuns:
                description: How many pods it would have reaped in dry runs.
                minimum: 0.0
                type: integer
              lastReapTime:
                description: When it last reaped a pod. Dry runs do not count.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that the conditions describe.
                format: int64
                type: integer
              reaps:
                description: How many pods it has reaped.
                minimum: 0.0
                type: integer
              recentReaps:
                description: The last ten, newest first.
                items:
                  properties:
                    action:
                      description: Evict, Delete or Replace.
                      type: string
                    evidence:
                      description: What the verdict rested on.
                      properties:
                        basisMillicores:
                          description: What the use was held against, in millicores.
                          minimum: 0.0
                          type: integer
                        basisSource:
                          description: "Where the basis came from: quota, limit, request, pod_limit, pod_request or mixed. It is threshold_cpu if the pod was hot by the policy's thresholdCpu, which is then the basis."
                          type: string
                        diagnosis:
                          description: Whether it was stuck or working, and what showed it.
                          properties:
                            calmSentBytesPerSecond:
                              description: What the pod sent while it was calm.
                              minimum: 0.0
                              type: integer
                            container:
                              description: The container of the hottest thread, or else the one that used the most.
                              type: string
                            hotSentBytesPerSecond:
                              description: What it sent while it was hot.
                              minimum: 0.0
                              type: integer
                            image:
                              description: That container's image.
                              type: string
                            reason:
                              description: The sentence that justifies the verdict.
                              type: string
                            sign:
                              description: >-
                                The name of the sign that the verdict rests on. Under unknown, it is one that
                                has yet to last all of forSeconds.
                              type: string
                            signSeconds:
                              description: For how long a sign of being stuck has held.
                              minimum: 0.0
                              type: integer
                            stack:
                              description: Where in its code it is. This needs the inspector.
                              properties:
                                frames:
                                  description: The hottest thread's commonest stack, innermost first.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                location:
                                  description: >-
                                    The innermost frame outside the language's own library, such as validate_email
                                    (shop.py:4).
                                  type: string
                                note:
                                  description: What the inspector could not do, or how to get the names that are missing.
                                  type: string
                              type: object
                            threads:
                              description: Up to five threads, hottest first.
                              items:
                                properties:
                                  id:
                                    description: Its id inside the container, as jstack and py-spy show it.
                                    minimum: 0.0
                                    type: integer
                                  name:
                                    description: The name that the program gave it, with control characters spelled out.
                                    type: string
                                  sharePercent:
                                    description: Its share of the pod's CPU time.
                                    minimum: 0.0
                                    type: integer
                                  systemPercent:
                                    description: How much of its time it spent in the kernel.
                                    minimum: 0.0
                                    type: integer
                                  userPercent:
                                    description: How much of its time it spent in the program.
                                    minimum: 0.0
                                    type: integer
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            verdict:
                              description: stuck, suspect, working or unknown.
                              type: string
                          type: object
                        durationSeconds:
                          description: How long use had been over the threshold.
                          minimum: 0.0
                          type: integer
                        hottestContainer:
                          description: The container that used the most, if containers could be told apart.
                          type: string
                        measuredPercent:
                          description: >-
                            The use in percent of the basis as it was measured, if it met the threshold
                            only with the allowance for a pod at its limit, or with starvedMillicores.
                          minimum: 0.0
                          type: integer
                        remedy:
                          description: "Under Replace: how the pod was replaced and whether it is kept, or why it was evicted instead."
                          type: string
                        starvedMillicores:
                          description: >-
                            The CPU that a full node withheld from it, at most. Present if it met the
                            threshold only with that.
                          minimum: 0.0
                          type: integer
                        thresholdPercent:
                          description: The threshold that applied.
                          minimum: 0.0
                          type: integer
                        throttledPercent:
                          description: The share of scheduling periods in which the kernel throttled it.
                          minimum: 0.0
                          type: integer
                        usageMillicores:
                          description: Mean CPU use over the window, in millicores.
                          minimum: 0.0
                          type: integer
                        usagePercent:
                          description: The use in percent of the basis, as it was judged.
                          minimum: 0.0
                          type: integer
                      type: object
                    node:
                      description: The pod's node.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    podNamespace:
                      description: The pod's namespace, in the status of a cluster-wide policy.
                      type: string
                    result:
                      description: done or dry_run.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                    workload:
                      description: The pod's top controller, as Kind/name.
                      type: string
                  required:
                  - time
                  - pod
                  - uid
                  - node
                  - workload
                  - action
                  - result
                  - evidence
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              refusedOnNode:
                description: >-
                  A node on which it does nothing, because its namespace's policies are past a
                  limit there.
                type: string
            type: object
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: cpu-reaper
    reaper.cpu.limit.check/keep: "true"
  name: clustercpureaperpolicies.reaper.cpu.limit.check
spec:
  group: reaper.cpu.limit.check
  names:
    kind: ClusterCpuReaperPolicy
    plural: clustercpureaperpolicies
    shortNames:
    - ccrp
    singular: clustercpureaperpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.thresholdPercent
      name: Threshold
      type: integer
    - jsonPath: .spec.forSeconds
      name: For
      type: integer
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="ThresholdReachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.reaps
      name: Reaps
      type: integer
    - jsonPath: .status.dryRuns
      name: Dry-Runs
      type: integer
    - jsonPath: .status.lastReapTime
      name: Last-Reap
      type: date
    - jsonPath: .status.recentReaps[0].pod
      name: Last-Pod
      priority: 1
      type: string
    - jsonPath: .status.recentReaps[0].evidence.usagePercent
      name: Last-Percent
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Reaps the pods that stay at their CPU limit, in the namespaces that it selects.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to watch, when one counts as a runaway, and what to do then.
            properties:
              action:
                default: Evict
                description: >-
                  Evict respects PodDisruptionBudgets. Delete does not. Replace starts the
                  replacement first, and evicts once that is Ready.
                enum:
                - Evict
                - Delete
                - Replace
                type: string
              activeWindows:
                description: Times at which pods may be reaped. Absent or empty means always.
                items:
                  properties:
                    begin:
                      default: 00:00
                      description: When it begins, as HH:MM.
                      maxLength: 5
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    days:
                      description: >-
                        The days on which it begins, such as Mon or Monday. Absent or empty means every
                        day.
                      items:
                        pattern: (?i)^((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)$
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    end:
                      default: "24:00"
                      description: When it ends, as HH:MM. A time before begin is on the next day.
                      maxLength: 5
                      pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    name:
                      description: Names the window, so that a patch can address it.
                      maxLength: 63
                      minLength: 1
                      type: string
                    timeZone:
                      default: UTC
                      description: An IANA time zone, such as Europe/Berlin.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: begin and end must differ; leave both out for the whole day
                    rule: self.begin != self.end
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              allowPodOverrides:
                default: false
                description: "Has no effect since 0.2.0: the annotation reaper.cpu.limit.check/for-seconds lengthens forSeconds under every policy."
                type: boolean
              budget:
                default: {}
                description: Limits on reaping, shared by all nodes.
                properties:
                  cooldownSeconds:
                    default: 60
                    description: The least time between two reaps in one workload.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxCooldownSeconds:
                    default: 3600
                    description: The ceiling for the kill-loop backoff, and for the wait for a Ready replacement.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  maxHotPercent:
                    description: >-
                      Hold when more than this share of a workload's replicas is hot, and more than
                      one is.
                    format: int64
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  maxPerHour:
                    default: 30
                    description: The most reaps by this policy in any hour.
                    format: int64
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              checkIntervalSeconds:
                default: 10
                description: >-
                  The stretch over which use is averaged; every such stretch must be hot. 0 means
                  10.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              containers:
                description: Settings for single containers, by name.
                items:
                  properties:
                    ignore:
                      default: false
                      description: Leave this container's use and limit out.
                      type: boolean
                    name:
                      description: The container's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    thresholdPercent:
                      description: Replaces the policy's threshold for this container.
                      format: int64
                      maximum: 1000000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              dryRun:
                default: false
                description: Pass the same guards and report, but remove nothing.
                type: boolean
              forSeconds:
                default: 60
                description: How long a pod must stay hot. 0 means one check interval.
                format: int64
                maximum: 86400.0
                minimum: 0.0
                type: integer
              gracePeriodSeconds:
                description: >-
                  Replaces the pod's own termination grace period. 0 is sent as 1, since 0 is a
                  force delete.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              keepSeconds:
                description: >-
                  Under Replace, how long to keep the old pod, out of its Services, for
                  debugging. Absent means 0.
                format: int64
                maximum: 86400.0
                minimum: 0.0
                type: integer
              namespaceSelector:
                description: >-
                  Selects namespaces by their labels. Absent selects none; {} selects all.
                  kube-system and the agents' own namespace are selected only by name, through the label
                  kubernetes.io/metadata.name.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              nodeSelector:
                description: Limits the policy to nodes with these labels. Absent means every node.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              onlyIfStuck:
                description: >-
                  Reap only a pod that is diagnosed as stuck, and hold the others. Absent means
                  false.
                type: boolean
              podSelector:
                description: Selects pods by their labels. Absent selects none; {} selects all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              replaceTimeoutSeconds:
                description: >-
                  Under Replace, how long to wait for a Ready replacement before undoing the
                  swap. Absent means 300.
                format: int64
                maximum: 86400.0
                minimum: 1.0
                type: integer
              requireLimits:
                default: true
                description: >-
                  If true, containers without a CPU limit are left out. If false, their request
                  stands in.
                type: boolean
              scope:
                default: Pod
                description: Pod judges the containers together. Container judges each against its own limit.
                enum:
                - Pod
                - Container
                type: string
              spare:
                description: >-
                  Kinds of pod that are never reaped. Absent means Job, and Unowned too if the
                  policy is cluster-wide or its podSelector is {}. An empty list spares none.
                items:
                  enum:
                  - Unowned
                  - Job
                  - DaemonSet
                  - LocalStorage
                  - LastReady
                  type: string
                type: array
                x-kubernetes-list-type: set
              startupGraceSeconds:
                default: 0
                description: Use within this time after a container starts or restarts does not count.
                format: int64
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              suspectForSeconds:
                description: >-
                  Under onlyIfStuck, also reap a pod that has been a suspect for this long. That
                  can be honest work which reads and writes nothing. It is at least forSeconds.
                  Absent means never.
                format: int64
                maximum: 86400.0
                minimum: 1.0
                type: integer
              suspend:
                default: false
                description: Measure, but never act.
                type: boolean
              thresholdCpu:
                description: >-
                  An amount of CPU, such as 900m or 1.5, at or over which a pod is hot too,
                  whatever its limit and request, and if it has none. Absent means that only
                  thresholdPercent counts.
                exclusiveMinimum: true
                minimum: 0.0
                pattern: >-
                  ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,4})?$
                x-kubernetes-preserve-unknown-fields: true
              thresholdPercent:
                default: 100
                description: CPU use, in percent of the limit, at or over which a pod is hot.
                format: int64
                maximum: 1000000.0
                minimum: 1.0
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the agents have made of this policy.
            properties:
              conditions:
                description: >-
                  Ready says what the policy does, and Stalled that it cannot work.
                  ThresholdReachable and LimitsOnly are warnings when False.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dryRuns:
                description: How many pods it would have reaped in dry runs.
                minimum: 0.0
                type: integer
              lastReapTime:
                description: When it last reaped a pod. Dry runs do not count.
                format: date-time
                type: string
              observedGeneration:
                description: The generation of the spec that the conditions describe.
                format: int64
                type: integer
              reaps:
                description: How many pods it has reaped.
                minimum: 0.0
                type: integer
              recentReaps:
                description: The last ten, newest first.
                items:
                  properties:
                    action:
                      description: Evict, Delete or Replace.
                      type: string
                    evidence:
                      description: What the verdict rested on.
                      properties:
                        basisMillicores:
                          description: What the use was held against, in millicores.
                          minimum: 0.0
                          type: integer
                        basisSource:
                          description: "Where the basis came from: quota, limit, request, pod_limit, pod_request or mixed. It is threshold_cpu if the pod was hot by the policy's thresholdCpu, which is then the basis."
                          type: string
                        diagnosis:
                          description: Whether it was stuck or working, and what showed it.
                          properties:
                            calmSentBytesPerSecond:
                              description: What the pod sent while it was calm.
                              minimum: 0.0
                              type: integer
                            container:
                              description: The container of the hottest thread, or else the one that used the most.
                              type: string
                            hotSentBytesPerSecond:
                              description: What it sent while it was hot.
                              minimum: 0.0
                              type: integer
                            image:
                              description: That container's image.
                              type: string
                            reason:
                              description: The sentence that justifies the verdict.
                              type: string
                            sign:
                              description: >-
                                The name of the sign that the verdict rests on. Under unknown, it is one that
                                has yet to last all of forSeconds.
                              type: string
                            signSeconds:
                              description: For how long a sign of being stuck has held.
                              minimum: 0.0
                              type: integer
                            stack:
                              description: Where in its code it is. This needs the inspector.
                              properties:
                                frames:
                                  description: The hottest thread's commonest stack, innermost first.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                location:
                                  description: >-
                                    The innermost frame outside the language's own library, such as validate_email
                                    (shop.py:4).
                                  type: string
                                note:
                                  description: What the inspector could not do, or how to get the names that are missing.
                                  type: string
                              type: object
                            threads:
                              description: Up to five threads, hottest first.
                              items:
                                properties:
                                  id:
                                    description: Its id inside the container, as jstack and py-spy show it.
                                    minimum: 0.0
                                    type: integer
                                  name:
                                    description: The name that the program gave it, with control characters spelled out.
                                    type: string
                                  sharePercent:
                                    description: Its share of the pod's CPU time.
                                    minimum: 0.0
                                    type: integer
                                  systemPercent:
                                    description: How much of its time it spent in the kernel.
                                    minimum: 0.0
                                    type: integer
                                  userPercent:
                                    description: How much of its time it spent in the program.
                                    minimum: 0.0
                                    type: integer
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            verdict:
                              description: stuck, suspect, working or unknown.
                              type: string
                          type: object
                        durationSeconds:
                          description: How long use had been over the threshold.
                          minimum: 0.0
                          type: integer
                        hottestContainer:
                          description: The container that used the most, if containers could be told apart.
                          type: string
                        measuredPercent:
                          description: >-
                            The use in percent of the basis as it was measured, if it met the threshold
                            only with the allowance for a pod at its limit, or with starvedMillicores.
                          minimum: 0.0
                          type: integer
                        remedy:
                          description: "Under Replace: how the pod was replaced and whether it is kept, or why it was evicted instead."
                          type: string
                        starvedMillicores:
                          description: >-
                            The CPU that a full node withheld from it, at most. Present if it met the
                            threshold only with that.
                          minimum: 0.0
                          type: integer
                        thresholdPercent:
                          description: The threshold that applied.
                          minimum: 0.0
                          type: integer
                        throttledPercent:
                          description: The share of scheduling periods in which the kernel throttled it.
                          minimum: 0.0
                          type: integer
                        usageMillicores:
                          description: Mean CPU use over the window, in millicores.
                          minimum: 0.0
                          type: integer
                        usagePercent:
                          description: The use in percent of the basis, as it was judged.
                          minimum: 0.0
                          type: integer
                      type: object
                    node:
                      description: The pod's node.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    podNamespace:
                      description: The pod's namespace, in the status of a cluster-wide policy.
                      type: string
                    result:
                      description: done or dry_run.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                    workload:
                      description: The pod's top controller, as Kind/name.
                      type: string
                  required:
                  - time
                  - pod
                  - uid
                  - node
                  - workload
                  - action
                  - result
                  - evidence
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              refusedOnNode:
                description: >-
                  A node on which it does nothing, because its namespace's policies are past a
                  limit there.
                type: string
            type: object
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/name: cpu-reaper
    reaper.cpu.limit.check/keep: "true"
  name: cpureaperreports.reaper.cpu.limit.check
spec:
  group: reaper.cpu.limit.check
  names:
    kind: CpuReaperReport
    plural: cpureaperreports
    shortNames:
    - crr
    singular: cpureaperreport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload
      name: Workload
      type: string
    - jsonPath: .status.reaps
      name: Reaps
      type: integer
    - jsonPath: .status.dryRuns
      name: Dry-Runs
      type: integer
    - jsonPath: .status.stuckHolds
      name: Stuck-Holds
      type: integer
    - jsonPath: .status.suspects
      name: Suspects
      type: integer
    - jsonPath: .status.undiagnosed
      name: Undiagnosed
      type: integer
    - jsonPath: .status.recoveries
      name: Recoveries
      type: integer
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .status.incidents[0].time
      name: Last-Incident
      type: date
    - jsonPath: .status.incidents[0].summary
      name: Outcome
      type: string
    - jsonPath: .status.incidents[0].evidence.diagnosis.verdict
      name: Diagnosis
      type: string
    - jsonPath: .status.incidents[0].policy
      name: Policy
      type: string
    - jsonPath: .status.stacks[0].frames[0]
      name: Location
      priority: 1
      type: string
    - jsonPath: .status.incidents[0].evidence.diagnosis.sign
      name: Sign
      priority: 1
      type: string
    - jsonPath: .status.longestRecoveries[0].seconds
      name: Recovered-After
      priority: 1
      type: integer
    - jsonPath: .status.lastRestarts[0].evidence.diagnosis.stack.location
      name: Restarted-In
      priority: 1
      type: string
    - jsonPath: .status.incidents[0].pod
      name: Pod
      priority: 1
      type: string
    - jsonPath: .status.incidents[0].evidence.diagnosis.threads[0].name
      name: Thread
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The reaps, dry runs and held stuck pods of one workload. The agents write it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the report is about.
            properties:
              workload:
                description: The pods' top controller, as Kind/name.
                type: string
            type: object
          status:
            description: What has happened since the report was made.
            properties:
              dryRuns:
                description: How many a dry run would have reaped.
                minimum: 0.0
                type: integer
              incidents:
                description: >-
                  The last ten, newest first. Undiagnosed pods make room first, then suspects,
                  and then other holds.
                items:
                  properties:
                    action:
                      description: Evict, Delete or Replace.
                      type: string
                    dryRun:
                      description: Whether the policy or the agent was set to a dry run.
                      type: boolean
                    evidence:
                      description: What the verdict rested on.
                      properties:
                        basisMillicores:
                          description: What the use was held against, in millicores.
                          minimum: 0.0
                          type: integer
                        basisSource:
                          description: "Where the basis came from: quota, limit, request, pod_limit, pod_request or mixed. It is threshold_cpu if the pod was hot by the policy's thresholdCpu, which is then the basis."
                          type: string
                        diagnosis:
                          description: Whether it was stuck or working, and what showed it.
                          properties:
                            calmSentBytesPerSecond:
                              description: What the pod sent while it was calm.
                              minimum: 0.0
                              type: integer
                            container:
                              description: The container of the hottest thread, or else the one that used the most.
                              type: string
                            hotSentBytesPerSecond:
                              description: What it sent while it was hot.
                              minimum: 0.0
                              type: integer
                            image:
                              description: That container's image.
                              type: string
                            reason:
                              description: The sentence that justifies the verdict.
                              type: string
                            sign:
                              description: >-
                                The name of the sign that the verdict rests on. Under unknown, it is one that
                                has yet to last all of forSeconds.
                              type: string
                            signSeconds:
                              description: For how long a sign of being stuck has held.
                              minimum: 0.0
                              type: integer
                            stack:
                              description: Where in its code it is. This needs the inspector.
                              properties:
                                frames:
                                  description: The hottest thread's commonest stack, innermost first.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                location:
                                  description: >-
                                    The innermost frame outside the language's own library, such as validate_email
                                    (shop.py:4).
                                  type: string
                                note:
                                  description: What the inspector could not do, or how to get the names that are missing.
                                  type: string
                              type: object
                            threads:
                              description: Up to five threads, hottest first.
                              items:
                                properties:
                                  id:
                                    description: Its id inside the container, as jstack and py-spy show it.
                                    minimum: 0.0
                                    type: integer
                                  name:
                                    description: The name that the program gave it, with control characters spelled out.
                                    type: string
                                  sharePercent:
                                    description: Its share of the pod's CPU time.
                                    minimum: 0.0
                                    type: integer
                                  systemPercent:
                                    description: How much of its time it spent in the kernel.
                                    minimum: 0.0
                                    type: integer
                                  userPercent:
                                    description: How much of its time it spent in the program.
                                    minimum: 0.0
                                    type: integer
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            verdict:
                              description: stuck, suspect, working or unknown.
                              type: string
                          type: object
                        durationSeconds:
                          description: How long use had been over the threshold.
                          minimum: 0.0
                          type: integer
                        hottestContainer:
                          description: The container that used the most, if containers could be told apart.
                          type: string
                        measuredPercent:
                          description: >-
                            The use in percent of the basis as it was measured, if it met the threshold
                            only with the allowance for a pod at its limit, or with starvedMillicores.
                          minimum: 0.0
                          type: integer
                        remedy:
                          description: "Under Replace: how the pod was replaced and whether it is kept, or why it was evicted instead."
                          type: string
                        starvedMillicores:
                          description: >-
                            The CPU that a full node withheld from it, at most. Present if it met the
                            threshold only with that.
                          minimum: 0.0
                          type: integer
                        thresholdPercent:
                          description: The threshold that applied.
                          minimum: 0.0
                          type: integer
                        throttledPercent:
                          description: The share of scheduling periods in which the kernel throttled it.
                          minimum: 0.0
                          type: integer
                        usageMillicores:
                          description: Mean CPU use over the window, in millicores.
                          minimum: 0.0
                          type: integer
                        usagePercent:
                          description: The use in percent of the basis, as it was judged.
                          minimum: 0.0
                          type: integer
                      type: object
                    hold:
                      description: Why the pod was held.
                      properties:
                        advice:
                          description: What a person can change.
                          type: string
                        detail:
                          description: The same in a sentence.
                          type: string
                        reason:
                          description: The hold's reason, in a word.
                          type: string
                      type: object
                    node:
                      description: The pod's node.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    policy:
                      description: The policy's name, or cluster/NAME.
                      type: string
                    result:
                      description: done, dry_run or held.
                      type: string
                    summary:
                      description: The result in words.
                      type: string
                    time:
                      description: When it happened.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - time
                  - result
                  - dryRun
                  - summary
                  - policy
                  - pod
                  - uid
                  - node
                  - action
                  - evidence
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              lastRestarts:
                description: The last three of those, newest first.
                items:
                  properties:
                    container:
                      description: The container's name.
                      type: string
                    evidence:
                      description: What the agent last saw of it.
                      properties:
                        basisMillicores:
                          description: What the use was held against, in millicores.
                          minimum: 0.0
                          type: integer
                        basisSource:
                          description: "Where the basis came from: quota, limit, request, pod_limit, pod_request or mixed. It is threshold_cpu if the pod was hot by the policy's thresholdCpu, which is then the basis."
                          type: string
                        diagnosis:
                          description: Whether it was stuck or working, and what showed it.
                          properties:
                            calmSentBytesPerSecond:
                              description: What the pod sent while it was calm.
                              minimum: 0.0
                              type: integer
                            container:
                              description: The container of the hottest thread, or else the one that used the most.
                              type: string
                            hotSentBytesPerSecond:
                              description: What it sent while it was hot.
                              minimum: 0.0
                              type: integer
                            image:
                              description: That container's image.
                              type: string
                            reason:
                              description: The sentence that justifies the verdict.
                              type: string
                            sign:
                              description: >-
                                The name of the sign that the verdict rests on. Under unknown, it is one that
                                has yet to last all of forSeconds.
                              type: string
                            signSeconds:
                              description: For how long a sign of being stuck has held.
                              minimum: 0.0
                              type: integer
                            stack:
                              description: Where in its code it is. This needs the inspector.
                              properties:
                                frames:
                                  description: The hottest thread's commonest stack, innermost first.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                location:
                                  description: >-
                                    The innermost frame outside the language's own library, such as validate_email
                                    (shop.py:4).
                                  type: string
                                note:
                                  description: What the inspector could not do, or how to get the names that are missing.
                                  type: string
                              type: object
                            threads:
                              description: Up to five threads, hottest first.
                              items:
                                properties:
                                  id:
                                    description: Its id inside the container, as jstack and py-spy show it.
                                    minimum: 0.0
                                    type: integer
                                  name:
                                    description: The name that the program gave it, with control characters spelled out.
                                    type: string
                                  sharePercent:
                                    description: Its share of the pod's CPU time.
                                    minimum: 0.0
                                    type: integer
                                  systemPercent:
                                    description: How much of its time it spent in the kernel.
                                    minimum: 0.0
                                    type: integer
                                  userPercent:
                                    description: How much of its time it spent in the program.
                                    minimum: 0.0
                                    type: integer
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            verdict:
                              description: stuck, suspect, working or unknown.
                              type: string
                          type: object
                        durationSeconds:
                          description: How long use had been over the threshold.
                          minimum: 0.0
                          type: integer
                        hottestContainer:
                          description: The container that used the most, if containers could be told apart.
                          type: string
                        measuredPercent:
                          description: >-
                            The use in percent of the basis as it was measured, if it met the threshold
                            only with the allowance for a pod at its limit, or with starvedMillicores.
                          minimum: 0.0
                          type: integer
                        remedy:
                          description: "Under Replace: how the pod was replaced and whether it is kept, or why it was evicted instead."
                          type: string
                        starvedMillicores:
                          description: >-
                            The CPU that a full node withheld from it, at most. Present if it met the
                            threshold only with that.
                          minimum: 0.0
                          type: integer
                        thresholdPercent:
                          description: The threshold that applied.
                          minimum: 0.0
                          type: integer
                        throttledPercent:
                          description: The share of scheduling periods in which the kernel throttled it.
                          minimum: 0.0
                          type: integer
                        usageMillicores:
                          description: Mean CPU use over the window, in millicores.
                          minimum: 0.0
                          type: integer
                        usagePercent:
                          description: The use in percent of the basis, as it was judged.
                          minimum: 0.0
                          type: integer
                      type: object
                    exit:
                      description: How the container ended, in words.
                      type: string
                    node:
                      description: The pod's node.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    time:
                      description: When the agent learnt of it.
                      format: date-time
                      type: string
                  required:
                  - time
                  - pod
                  - node
                  - container
                  - exit
                  - evidence
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              longestRecoveries:
                description: Up to ten recoveries, longest first. Each counts for 30 days.
                items:
                  properties:
                    pod:
                      description: The pod's name.
                      type: string
                    seconds:
                      description: For how long it had been so.
                      format: int64
                      type: integer
                    sign:
                      description: The sign by which it was called stuck or a suspect.
                      type: string
                    time:
                      description: When the pod had calmed down.
                      format: date-time
                      type: string
                  required:
                  - time
                  - pod
                  - sign
                  - seconds
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              longestSuspectRecoveries:
                description: >-
                  The longest episodes of suspects that calmed down. They lengthen only
                  suspectForSeconds.
                items:
                  properties:
                    pod:
                      description: The pod's name.
                      type: string
                    seconds:
                      description: For how long it had been so.
                      format: int64
                      type: integer
                    sign:
                      description: The sign by which it was called stuck or a suspect.
                      type: string
                    time:
                      description: When the pod had calmed down.
                      format: date-time
                      type: string
                  required:
                  - time
                  - pod
                  - sign
                  - seconds
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              reaps:
                description: How many of the workload's pods were reaped.
                minimum: 0.0
                type: integer
              recoveries:
                description: How often a pod that was called stuck calmed down by itself.
                minimum: 0.0
                type: integer
              restarts:
                description: >-
                  How often a container was killed or crashed while it was hot, as when its
                  liveness probe failed.
                minimum: 0.0
                type: integer
              stacks:
                description: "The incidents by where in the code they were: up to five places, the latest first. This needs the inspector."
                items:
                  description: The incidents that were in one function, with the same callers.
                  properties:
                    frames:
                      description: The frames of the latest, from its location outwards.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    incidents:
                      description: How many there were.
                      minimum: 0.0
                      type: integer
                    lastTime:
                      description: When the latest happened.
                      format: date-time
                      type: string
                  required:
                  - incidents
                  - lastTime
                  - frames
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stuckHolds:
                description: How often a stuck pod was held.
                minimum: 0.0
                type: integer
              suspectRecoveries:
                description: How often a suspect calmed down by itself.
                minimum: 0.0
                type: integer
              suspects:
                description: How often a suspect was held.
                minimum: 0.0
                type: integer
              undiagnosed:
                description: How often a pod stayed hot under onlyIfStuck, and its verdict was unknown.
                minimum: 0.0
                type: integer
            type: object
        type: object
    served: true
    storage: true
