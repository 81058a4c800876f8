# Generated from src/api by python3 -m scripts.generate. Do not edit.
ClusterCpuReaperPolicy:
  fields:
    action: string
    activeWindows:
    - begin: string
      days:
      - string
      end: string
      name: string
      timeZone: string
    allowPodOverrides: boolean
    budget:
      cooldownSeconds: integer
      maxCooldownSeconds: integer
      maxHotPercent: integer
      maxPerHour: integer
    checkIntervalSeconds: integer
    containers:
    - ignore: boolean
      name: string
      thresholdPercent: integer
    dryRun: boolean
    forSeconds: integer
    gracePeriodSeconds: integer
    keepSeconds: integer
    namespaceSelector:
      matchExpressions:
      - key: string
        operator: string
        values:
        - string
      matchLabels: object
    nodeSelector:
      matchExpressions:
      - key: string
        operator: string
        values:
        - string
      matchLabels: object
    onlyIfStuck: boolean
    podSelector:
      matchExpressions:
      - key: string
        operator: string
        values:
        - string
      matchLabels: object
    replaceTimeoutSeconds: integer
    requireLimits: boolean
    scope: string
    spare:
    - string
    startupGraceSeconds: integer
    suspectForSeconds: integer
    suspend: boolean
    thresholdCpu: any
    thresholdPercent: integer
  plural: clustercpureaperpolicies
  unknownFields: dyn(object).filter(name, !(name in ["apiVersion",
    "kind", "metadata", "spec", "status"])) + variables.spec.map(name,
    !(name in ["action", "activeWindows", "allowPodOverrides",
    "budget", "checkIntervalSeconds", "containers", "dryRun",
    "forSeconds", "gracePeriodSeconds", "keepSeconds", "namespaceSelector",
    "nodeSelector", "onlyIfStuck", "podSelector", "replaceTimeoutSeconds",
    "requireLimits", "scope", "spare", "startupGraceSeconds",
    "suspectForSeconds", "suspend", "thresholdCpu", "thresholdPercent"]),
    "spec." + name) + variables.spec[?"activeWindows"].orValue([]).map(item,
    item.map(name, !(name in ["begin", "days", "end", "name",
    "timeZone"]), "spec.activeWindows[*]." + name).join(", ")).filter(paths,
    paths != "") + variables.spec[?"budget"].orValue({}).map(name,
    !(name in ["cooldownSeconds", "maxCooldownSeconds", "maxHotPercent",
    "maxPerHour"]), "spec.budget." + name) + variables.spec[?"containers"].orValue([]).map(item,
    item.map(name, !(name in ["ignore", "name", "thresholdPercent"]),
    "spec.containers[*]." + name).join(", ")).filter(paths, paths
    != "") + variables.spec[?"namespaceSelector"].orValue({}).map(name,
    !(name in ["matchExpressions", "matchLabels"]), "spec.namespaceSelector."
    + name) + variables.spec[?"namespaceSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item,
    item.map(name, !(name in ["key", "operator", "values"]), "spec.namespaceSelector.matchExpressions[*]."
    + name).join(", ")).filter(paths, paths != "") + variables.spec[?"nodeSelector"].orValue({}).map(name,
    !(name in ["matchExpressions", "matchLabels"]), "spec.nodeSelector."
    + name) + variables.spec[?"nodeSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item,
    item.map(name, !(name in ["key", "operator", "values"]), "spec.nodeSelector.matchExpressions[*]."
    + name).join(", ")).filter(paths, paths != "") + variables.spec[?"podSelector"].orValue({}).map(name,
    !(name in ["matchExpressions", "matchLabels"]), "spec.podSelector."
    + name) + variables.spec[?"podSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item,
    item.map(name, !(name in ["key", "operator", "values"]), "spec.podSelector.matchExpressions[*]."
    + name).join(", ")).filter(paths, paths != "")
CpuReaperPolicy:
  fields:
    action: string
    activeWindows:
    - begin: string
      days:
      - string
      end: string
      name: string
      timeZone: string
    allowPodOverrides: boolean
    budget:
      cooldownSeconds: integer
      maxCooldownSeconds: integer
      maxHotPercent: integer
      maxPerHour: integer
    checkIntervalSeconds: integer
    containers:
    - ignore: boolean
      name: string
      thresholdPercent: integer
    dryRun: boolean
    forSeconds: integer
    gracePeriodSeconds: integer
    keepSeconds: integer
    nodeSelector:
      matchExpressions:
      - key: string
        operator: string
        values:
        - string
      matchLabels: object
    onlyIfStuck: boolean
    podSelector:
      matchExpressions:
      - key: string
        operator: string
        values:
        - string
      matchLabels: object
    replaceTimeoutSeconds: integer
    requireLimits: boolean
    scope: string
    spare:
    - string
    startupGraceSeconds: integer
    suspectForSeconds: integer
    suspend: boolean
    thresholdCpu: any
    thresholdPercent: integer
  plural: cpureaperpolicies
  unknownFields: dyn(object).filter(name, !(name in ["apiVersion",
    "kind", "metadata", "spec", "status"])) + variables.spec.map(name,
    !(name in ["action", "activeWindows", "allowPodOverrides",
    "budget", "checkIntervalSeconds", "containers", "dryRun",
    "forSeconds", "gracePeriodSeconds", "keepSeconds", "nodeSelector",
    "onlyIfStuck", "podSelector", "replaceTimeoutSeconds", "requireLimits",
    "scope", "spare", "startupGraceSeconds", "suspectForSeconds",
    "suspend", "thresholdCpu", "thresholdPercent"]), "spec." +
    name) + variables.spec[?"activeWindows"].orValue([]).map(item,
    item.map(name, !(name in ["begin", "days", "end", "name",
    "timeZone"]), "spec.activeWindows[*]." + name).join(", ")).filter(paths,
    paths != "") + variables.spec[?"budget"].orValue({}).map(name,
    !(name in ["cooldownSeconds", "maxCooldownSeconds", "maxHotPercent",
    "maxPerHour"]), "spec.budget." + name) + variables.spec[?"containers"].orValue([]).map(item,
    item.map(name, !(name in ["ignore", "name", "thresholdPercent"]),
    "spec.containers[*]." + name).join(", ")).filter(paths, paths
    != "") + variables.spec[?"nodeSelector"].orValue({}).map(name,
    !(name in ["matchExpressions", "matchLabels"]), "spec.nodeSelector."
    + name) + variables.spec[?"nodeSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item,
    item.map(name, !(name in ["key", "operator", "values"]), "spec.nodeSelector.matchExpressions[*]."
    + name).join(", ")).filter(paths, paths != "") + variables.spec[?"podSelector"].orValue({}).map(name,
    !(name in ["matchExpressions", "matchLabels"]), "spec.podSelector."
    + name) + variables.spec[?"podSelector"].orValue({})[?"matchExpressions"].orValue([]).map(item,
    item.map(name, !(name in ["key", "operator", "values"]), "spec.podSelector.matchExpressions[*]."
    + name).join(", ")).filter(paths, paths != "")
