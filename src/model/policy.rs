//! A validated policy.

use std::collections::HashSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::api::selector::Selector;
use crate::api::spec::{
    Action, CLUSTER_KIND, ContainerSpec, KIND, MAX_ENTRIES, MAX_FOR_SECONDS, MAX_INTEGER, MAX_THRESHOLD, Spare, Spec,
};
use crate::api::units::{Percent, Seconds};
use crate::model::namespace::{self, Namespace};
use crate::model::pod::{Annotation, Labels, Pod, Uid};
use crate::model::schedule::OpeningHours;
use crate::model::units::{Cpu, Nanos, SECOND};

/// A `thresholdCpu` this high is most likely one whose `m` was left out.
const IMPLAUSIBLE_CPU: Cpu = Cpu::millis(100_000);

/// No object's name has a slash, so a namespaced policy cannot be taken for a cluster-wide one.
const CLUSTER_PREFIX: &str = "cluster/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PolicyId {
    /// Empty for a cluster-wide policy.
    pub namespace: String,
    /// As metrics, output and Leases have it: `cluster/NAME` for a cluster-wide policy.
    pub name: String,
}

impl PolicyId {
    pub fn cluster(name: &str) -> PolicyId {
        PolicyId { namespace: String::new(), name: format!("{CLUSTER_PREFIX}{name}") }
    }

    /// The policy that goes by `name` for the pods of `namespace`.
    pub fn named(namespace: &str, name: &str) -> PolicyId {
        let namespace = if PolicyId::is_cluster_name(name) { "" } else { namespace };
        PolicyId { namespace: namespace.into(), name: name.into() }
    }

    pub fn is_cluster(&self) -> bool {
        self.namespace.is_empty()
    }

    pub fn kind(&self) -> &'static str {
        if self.is_cluster() { CLUSTER_KIND } else { KIND }
    }

    pub fn is_cluster_name(name: &str) -> bool {
        name.starts_with(CLUSTER_PREFIX)
    }

    /// Its `metadata.name`.
    pub fn object_name(&self) -> &str {
        self.name.strip_prefix(CLUSTER_PREFIX).unwrap_or(&self.name)
    }

    /// Whether it can select pods of this namespace at all.
    pub fn may_cover(&self, namespace: &str) -> bool {
        self.is_cluster() || self.namespace == namespace
    }
}

/// `NAMESPACE/NAME` or `cluster/NAME`.
impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_cluster() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub id: PolicyId,
    pub uid: Uid,
    /// Past a limit, the newest policies are the ones to lose.
    pub created: Option<Timestamp>,
    pub spec: Spec,
    /// Only a cluster-wide policy has one.
    pub namespace_selector: Option<Selector>,
    pub schedule: OpeningHours,
    pub threshold_cpu: Option<Cpu>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub window: Nanos,
    pub stretch: Nanos,
}

/// A policy, or why it is invalid.
pub type Checked = Result<Arc<Policy>, String>;

impl Policy {
    /// The error starts with the field's path.
    pub fn new(id: PolicyId, uid: Uid, spec: Spec) -> Checked {
        let schedule = validate(&spec).map_err(|why| format!("spec.{why}"))?;
        let threshold_cpu = spec.threshold_cpu.as_ref().map(positive_cpu).transpose();
        let threshold_cpu = threshold_cpu.map_err(|why| format!("spec.thresholdCpu: {why}"))?;
        Ok(Arc::new(Policy { id, uid, created: None, spec, namespace_selector: None, schedule, threshold_cpu }))
    }

    /// The same policy with other settings.
    pub fn with_spec(&self, spec: Spec) -> Checked {
        let policy = Arc::unwrap_or_clone(Policy::new(self.id.clone(), self.uid.clone(), spec)?);
        Ok(Arc::new(Policy { created: self.created, namespace_selector: self.namespace_selector.clone(), ..policy }))
    }

    /// Why it is cluster-wide and does not select the pod's namespace.
    fn passes_over_namespace(&self, pod: &Pod, namespace: &Namespace) -> Option<String> {
        self.id
            .is_cluster()
            .then(|| namespace::mismatch(self.namespace_selector.as_ref(), &pod.namespace, namespace))?
    }

    /// `node` is the labels of the pod's node, when they are known.
    pub fn selects(&self, pod: &Pod, namespace: &Namespace, node: Option<&Labels>) -> bool {
        let Spec { pod_selector, node_selector, .. } = &self.spec;
        self.id.may_cover(&pod.namespace)
            && (pod.over_limit.is_none() || self.selects_every_pod())
            && pod_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && self.passes_over_namespace(pod, namespace).is_none()
            && node_selector.as_ref().is_none_or(|selector| node.is_some_and(|node| selector.matches(node)))
    }

    /// Whether the policy's `namespaceSelector` selects at least two of `namespaces`, or is a selector for all
    /// namespaces.
    pub fn selects_several<'a>(&self, namespaces: impl Iterator<Item = (&'a str, Namespace)>) -> bool {
        let Some(selector) = &self.namespace_selector else { return false };
        let mut selected =
            namespaces.filter(|(name, facts)| namespace::mismatch(Some(selector), name, facts).is_none());
        selector.keys().next().is_none() || selected.nth(1).is_some()
    }

    pub fn selects_every_pod(&self) -> bool {
        self.spec.pod_selector.as_ref().is_some_and(|selector| selector.keys().next().is_none())
    }

    /// By default Jobs are spared, as their work would be lost. A policy that selects pods broadly also spares those
    /// with no controller, as nothing would bring them back.
    pub fn spared(&self) -> &[Spare] {
        match &self.spec.spare {
            Some(listed) => listed,
            None if self.id.is_cluster() || self.selects_every_pod() => &[Spare::Job, Spare::Unowned],
            None => &[Spare::Job],
        }
    }

    /// Why a pod that it may cover is not selected.
    pub fn passes_over(&self, pod: &Pod, namespace: &Namespace, node: Option<&Labels>) -> Option<String> {
        if let Some(limit) = pod.over_limit.as_ref().filter(|_| !self.selects_every_pod()) {
            return Some(format!("the pod is over the limit of {limit}, so only an empty podSelector selects it"));
        }
        if let Some(why) = self.passes_over_namespace(pod, namespace) {
            return Some(why);
        }
        let Some(selector) = &self.spec.pod_selector else {
            return Some("it has no podSelector, so it selects no pod".into());
        };
        if let Some(why) = selector.mismatch(&pod.labels) {
            return Some(format!("its podSelector {why}"));
        }
        match (self.spec.node_selector.as_ref()?, node) {
            (selector, Some(node)) => Some(format!("its nodeSelector {}", selector.mismatch(node)?)),
            (_, None) => Some("it has a nodeSelector, and the node's labels are not known".into()),
        }
    }

    pub fn replace_timeout(&self) -> Seconds {
        self.spec.replace_timeout_seconds.unwrap_or(Seconds(300))
    }

    /// A warning, if a field is set that only another action would use.
    pub fn unused_field(&self) -> Option<String> {
        let set = self
            .spec
            .keep_seconds
            .map(|_| "keepSeconds")
            .or(self.spec.replace_timeout_seconds.map(|_| "replaceTimeoutSeconds"));
        set.filter(|_| self.spec.action != Action::Replace)
            .map(|field| format!("{field} has no effect without action: Replace"))
    }

    pub fn container(&self, name: &str) -> Option<&ContainerSpec> {
        self.spec.containers.iter().find(|container| container.name == name)
    }

    pub fn timing(&self, pod: &Pod) -> Timing {
        let or = |Seconds(seconds), instead: u64| if seconds == 0 { instead } else { seconds.unsigned_abs() };
        let stretch = or(self.spec.check_interval_seconds, 10);
        let mut window = or(self.spec.for_seconds, stretch);
        if let Annotation::Set(wanted) = &pod.for_seconds {
            window = window.max(u64::from(*wanted));
        }
        Timing { window: window * SECOND, stretch: stretch.min(window) * SECOND }
    }

    /// Whether a window filled under `other` still counts under this policy.
    pub fn measures_like(&self, other: &Policy) -> bool {
        fn how(policy: &Policy) -> impl PartialEq + '_ {
            let spec = &policy.spec;
            let timing = (spec.for_seconds, spec.check_interval_seconds, spec.startup_grace_seconds);
            let thresholds = (spec.threshold_percent, policy.threshold_cpu);
            (&policy.uid, timing, thresholds, spec.require_limits, spec.scope, &spec.containers)
        }
        how(self) == how(other)
    }

    /// A warning, if a threshold is one that a container under an enforced limit cannot sustain.
    /// With `thresholdCpu` such a container can still be hot, so a high percentage is then no mistake.
    pub fn unreachable_threshold(&self) -> Option<String> {
        if let Some(cpu) = self.threshold_cpu {
            let cores = cpu.cores();
            return (cpu >= IMPLAUSIBLE_CPU).then(|| {
                format!(
                    "thresholdCpu is {cores} cores, which hardly any pod can use; millicores are written as in 900m"
                )
            });
        }
        let own = self.spec.containers.iter().filter(|entry| !entry.ignore).filter_map(|entry| entry.threshold_percent);
        let highest = own.chain([self.spec.threshold_percent]).max().filter(|percent| *percent > Percent(100))?.0;
        let caught = match self.spec.require_limits {
            true => "only pods whose limit is not enforced",
            false => "only pods judged against their request, or whose limit is not enforced,",
        };
        Some(format!("an enforced CPU limit holds use at 100%, so {caught} can stay at {highest}%"))
    }

    /// A warning, if a pod with no limit is compared with its request, which healthy pods often exceed.
    pub fn judges_requests(&self) -> Option<String> {
        (!self.spec.require_limits && self.idle().is_none()).then(|| {
            format!(
                "a pod with no CPU limit counts as hot at {}% of its request, which healthy pods can exceed; \
                 set requireLimits: true to leave such pods out",
                self.spec.threshold_percent.0
            )
        })
    }

    /// A warning, if the policy is valid but can never reap.
    pub fn idle(&self) -> Option<&'static str> {
        let has_no_budget = self.spec.budget.max_per_hour == 0;
        self.missing_selector().or(has_no_budget.then_some("budget.maxPerHour is 0, so it never reaps"))
    }

    pub fn missing_selector(&self) -> Option<&'static str> {
        if self.id.is_cluster() && self.namespace_selector.is_none() {
            Some("it has no namespaceSelector, so it selects no namespace; {} selects all")
        } else {
            self.spec.pod_selector.is_none().then_some("it has no podSelector, so it selects no pod; {} selects all")
        }
    }
}

fn validate(spec: &Spec) -> Result<OpeningHours, String> {
    let budget = &spec.budget;
    for (field, value, range) in [
        ("thresholdPercent", Some(spec.threshold_percent.0), 1..=MAX_THRESHOLD),
        ("forSeconds", Some(spec.for_seconds.0), 0..=MAX_FOR_SECONDS),
        ("suspectForSeconds", spec.suspect_for_seconds.map(|seconds| seconds.0), 1..=MAX_FOR_SECONDS),
        ("checkIntervalSeconds", Some(spec.check_interval_seconds.0), 0..=MAX_INTEGER),
        ("gracePeriodSeconds", spec.grace_period_seconds.map(|grace| grace.0), 0..=MAX_INTEGER),
        ("startupGraceSeconds", Some(spec.startup_grace_seconds.0), 0..=MAX_INTEGER),
        ("replaceTimeoutSeconds", spec.replace_timeout_seconds.map(|timeout| timeout.0), 1..=MAX_FOR_SECONDS),
        ("keepSeconds", spec.keep_seconds.map(|keep| keep.0), 0..=MAX_FOR_SECONDS),
        ("budget.cooldownSeconds", Some(budget.cooldown_seconds.0), 0..=MAX_INTEGER),
        ("budget.maxCooldownSeconds", Some(budget.max_cooldown_seconds.0), 0..=MAX_INTEGER),
        ("budget.maxPerHour", Some(budget.max_per_hour), 0..=MAX_INTEGER),
        ("budget.maxHotPercent", budget.max_hot_percent.map(|most| most.0), 0..=100),
    ] {
        within(field, value, range)?;
    }
    match spec.suspect_for_seconds {
        Some(_) if !spec.is_only_if_stuck() => {
            return Err("suspectForSeconds: it needs onlyIfStuck: true; without that, every hot pod is reaped".into());
        }
        Some(Seconds(seconds)) if seconds < spec.for_seconds.0 => {
            return Err(format!("suspectForSeconds: {seconds} is below forSeconds, {}", spec.for_seconds.0));
        }
        _ => {}
    }
    for (field, selector) in [("podSelector", &spec.pod_selector), ("nodeSelector", &spec.node_selector)] {
        if let Some(selector) = selector {
            selector.validate().map_err(|why| format!("{field}.{why}"))?;
        }
    }
    named("containers", spec.containers.iter().map(|entry| entry.name.as_str()))?;
    named("activeWindows", spec.active_windows.iter().map(|entry| entry.name.as_str()))?;
    for (index, entry) in spec.containers.iter().enumerate() {
        within(
            &format!("containers[{index}].thresholdPercent"),
            entry.threshold_percent.map(|own| own.0),
            1..=MAX_THRESHOLD,
        )?;
    }
    let spare = spec.spare.as_deref().unwrap_or_default();
    if let Some((index, twice)) = spare.iter().enumerate().find(|(index, kind)| spare[..*index].contains(kind)) {
        return Err(format!("spare[{index}]: {twice:?} is there twice"));
    }
    OpeningHours::new(&spec.active_windows)
}

fn positive_cpu(quantity: &Value) -> Result<Cpu, String> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    match text.parse::<Cpu>().map_err(|error| error.to_string())? {
        Cpu(0) => Err(format!("{text} is below the least, 1m; leave the field out to turn it off")),
        cpu => Ok(cpu),
    }
}

fn within(field: &str, value: Option<i64>, range: RangeInclusive<i64>) -> Result<(), String> {
    match value {
        Some(value) if value < *range.start() => Err(format!("{field}: {value} is below the least, {}", range.start())),
        Some(value) if value > *range.end() => Err(format!("{field}: {value} is above the most, {}", range.end())),
        _ => Ok(()),
    }
}

fn named<'a>(field: &str, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        if index == MAX_ENTRIES {
            return Err(format!("{field}: more than {MAX_ENTRIES} entries"));
        } else if !(1..=63).contains(&name.chars().count()) {
            return Err(format!("{field}[{index}].name: must have 1 to 63 characters"));
        } else if !seen.insert(name) {
            return Err(format!("{field}[{index}].name: {name:?} is there twice"));
        }
    }
    Ok(())
}
