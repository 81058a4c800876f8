//! A validated policy.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

use crate::api::spec::{Action, ContainerSpec, MAX_ENTRIES, MAX_FOR_SECONDS, MAX_INTEGER, MAX_THRESHOLD, Spec};
use crate::api::units::{Percent, Seconds};
use crate::model::pod::{Annotation, Labels, Pod, Uid};
use crate::model::schedule::Schedule;
use crate::model::units::{Cpu, SECOND};

/// A `thresholdCpu` this high is most likely one whose `m` was left out.
const IMPLAUSIBLE_CPU: Cpu = Cpu::millis(100_000);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PolicyId {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub id: PolicyId,
    pub uid: Uid,
    pub spec: Spec,
    pub schedule: Schedule,
    pub threshold_cpu: Option<Cpu>,
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub window: u64,
    pub stretch: u64,
}

/// A policy, or why it is invalid.
pub type Checked = Result<Arc<Policy>, String>;

impl Policy {
    /// The error starts with the field's path.
    pub fn new(id: PolicyId, uid: Uid, spec: Spec) -> Checked {
        let schedule = validate(&spec).map_err(|why| format!("spec.{why}"))?;
        let threshold_cpu = spec.threshold_cpu.as_ref().map(positive_cpu).transpose();
        let threshold_cpu = threshold_cpu.map_err(|why| format!("spec.thresholdCpu: {why}"))?;
        Ok(Arc::new(Policy { id, uid, spec, schedule, threshold_cpu }))
    }

    /// `node` is the labels of the pod's node, when they are known.
    pub fn selects(&self, pod: &Pod, node: Option<&Labels>) -> bool {
        let Spec { pod_selector, node_selector, .. } = &self.spec;
        self.id.namespace == pod.namespace
            && pod_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && node_selector.as_ref().is_none_or(|selector| node.is_some_and(|node| selector.matches(node)))
    }

    /// Why a pod of this policy's namespace is not selected.
    pub fn passes_over(&self, pod: &Pod, node: Option<&Labels>) -> Option<String> {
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
        if let (true, Annotation::Set(wanted)) = (self.spec.allow_pod_overrides, &pod.for_seconds) {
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
        if self.spec.pod_selector.is_none() {
            Some("it has no podSelector, so it selects no pod; {} selects all")
        } else {
            (self.spec.budget.max_per_hour == 0).then_some("budget.maxPerHour is 0, so it never reaps")
        }
    }
}

fn validate(spec: &Spec) -> Result<Schedule, String> {
    let budget = &spec.budget;
    for (field, value, range) in [
        ("thresholdPercent", Some(spec.threshold_percent.0), 1..=MAX_THRESHOLD),
        ("forSeconds", Some(spec.for_seconds.0), 0..=MAX_FOR_SECONDS),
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
    if let Some((index, twice)) =
        spec.spare.iter().enumerate().find(|(index, kind)| spec.spare[..*index].contains(kind))
    {
        return Err(format!("spare[{index}]: {twice:?} is there twice"));
    }
    Schedule::new(&spec.active_windows)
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
