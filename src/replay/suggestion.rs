//! The shortest `forSeconds` that would have spared every episode that ended by itself.

use std::cmp::{Ordering, Reverse};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::episodes::Episodes;
use super::findings::WorkloadName;
use super::namespaces::{EVERY_NAMESPACE, stands_for};
use crate::api::spec::{API_VERSION, MAX_FOR_SECONDS, Spec};
use crate::api::units::Seconds;
use crate::model::pod::{FOR_SECONDS_ANNOTATION, IGNORE_ANNOTATION, Pod};
use crate::model::policy::Policy;
use crate::model::units::SECOND;
use crate::text::count;

/// The range in which a `forSeconds` is suggested.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The history is too coarse to test a shorter one.
    pub shortest: i64,
    /// A workload that needs more than this, and more than the policy has now, gets an exception.
    pub longest: i64,
}

/// A workload whose episodes ended by themselves, but too late for one `forSeconds` that suits all.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    #[serde(flatten)]
    pub name: WorkloadName,
    pub for_seconds: i64,
    /// For its pod template, as a line of YAML.
    pub annotation: String,
}

impl Exception {
    fn new(name: &WorkloadName, for_seconds: i64) -> Exception {
        let annotation = match for_seconds {
            ..=MAX_FOR_SECONDS => format!("{FOR_SECONDS_ANNOTATION}: \"{for_seconds}\""),
            _ => format!("{IGNORE_ANNOTATION}: \"true\""),
        };
        Exception { name: name.clone(), for_seconds, annotation }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    /// `NAMESPACE/NAME`, `*/NAME` or `cluster/NAME`.
    pub policy: String,
    pub given_for_seconds: i64,
    pub for_seconds: i64,
    /// The episodes of any length that ended by themselves.
    pub spared: usize,
    /// The other episodes, if they last long enough. A guard may yet hold their pods.
    pub caught: usize,
    /// The longest first.
    pub exceptions: Vec<Exception>,
    pub yaml: String,
    /// What the workloads without an exception need, if any of their episodes ended by itself.
    #[serde(skip)]
    needed: Option<i64>,
}

impl Suggestion {
    pub fn new(given: &Policy, episodes: &Episodes, bounds: Bounds) -> Result<Suggestion> {
        let timing = given.timing(&Pod::default());
        let [window, stretch] = [timing.window, timing.stretch].map(|nanos| (nanos / SECOND) as i64);
        let longest = bounds.longest.max(window).min(MAX_FOR_SECONDS);
        let tallies = episodes.tallies.iter().filter(|((_, id), _)| stands_for(id, &given.id));
        let tallies = Vec::from_iter(tallies.map(|((name, _), tally)| (name, tally)));
        let (excepted, usual): (Vec<_>, Vec<_>) = tallies.iter().partition(|(_, tally)| tally.spared_from > longest);
        let needed = usual.iter().map(|(_, tally)| tally.spared_from).max().filter(|needed| *needed > 0);
        let for_seconds = needed.map_or(window, |needed| needed.max(stretch).max(bounds.shortest.min(longest)));
        let mut exceptions =
            Vec::from_iter(excepted.iter().map(|(name, tally)| Exception::new(name, tally.spared_from)));
        exceptions.sort_by_key(|exception| Reverse(exception.for_seconds));

        let mut spec = Spec { for_seconds: Seconds(for_seconds), ..given.spec.clone() };
        spec.allow_pod_overrides |= exceptions.iter().any(|exception| exception.for_seconds <= MAX_FOR_SECONDS);
        // A longer window must not lengthen the stretch too, as that would join episodes.
        if for_seconds > window && stretch == window {
            spec.check_interval_seconds = Seconds(stretch);
        }
        let caught = tallies.iter().filter(|(_, tally)| tally.spared_from <= MAX_FOR_SECONDS).flat_map(|(_, tally)| {
            tally.unended.iter().filter(|spared_from| **spared_from > for_seconds.max(tally.spared_from))
        });
        Ok(Suggestion {
            policy: given.id.to_string(),
            given_for_seconds: window,
            for_seconds,
            spared: tallies.iter().map(|(_, tally)| tally.ended_by_themselves).sum(),
            caught: caught.count(),
            exceptions,
            needed,
            yaml: serde_saphyr::to_string(&manifest(given, &spec))?,
        })
    }

    /// As in `raise forSeconds from 60 to 421 (7m1s)`.
    pub fn advice(&self) -> String {
        let (given, new) = (self.given_for_seconds, self.for_seconds);
        let change = match new.cmp(&given) {
            Ordering::Equal => format!("keep forSeconds at {given}"),
            Ordering::Greater => format!("raise forSeconds from {given} to {new}"),
            Ordering::Less => format!("forSeconds can go down from {given} to {new}"),
        };
        let spelt = if new < 60 { String::new() } else { format!(" ({})", Seconds(new)) };
        match self.exceptions.len() {
            0 => format!("{change}{spelt}"),
            workloads => format!("{change}{spelt}, with an exception for {}", count(workloads, "workload")),
        }
    }

    /// Whole sentences. If there are exceptions, the last one introduces them.
    pub fn reasons(&self) -> Vec<String> {
        let all = match self.spared {
            1 => "the one episode that ended by itself".into(),
            all => format!("all {all} episodes that ended by themselves"),
        };
        let spared = match self.needed {
            None if self.spared == 0 => {
                "No episode that it could reap ended by itself, so there is no reason to change it.".into()
            }
            None => format!("The exceptions alone spare {all}."),
            Some(needed) if needed < self.for_seconds => {
                format!("That spares {all}, and is the shortest that this replay can test.")
            }
            Some(_) => format!("That is the shortest that spares {all}, so it leaves no margin."),
        };
        let caught = match self.caught {
            0 => "No other episode lasted that long.".into(),
            caught => format!("It catches {} that went on, unless a guard holds the pod.", count(caught, "episode")),
        };
        let exceptions =
            "These workloads calm down only after much longer, and need an annotation on their pod templates:";
        [spared, caught].into_iter().chain((!self.exceptions.is_empty()).then(|| exceptions.into())).collect()
    }
}

/// The policy with another spec, and without the fields that have their defaults.
fn manifest(policy: &Policy, spec: &Spec) -> Value {
    let mut fields = json!(spec);
    drop_defaults(&mut fields, &json!(Spec::default()));
    (fields["thresholdPercent"], fields["forSeconds"]) = (json!(spec.threshold_percent), json!(spec.for_seconds));
    if let Some(selector) = &policy.namespace_selector {
        fields["namespaceSelector"] = json!(selector);
    }
    let mut metadata = json!({"name": policy.id.object_name()});
    if !policy.id.is_cluster() && policy.id.namespace != EVERY_NAMESPACE {
        metadata["namespace"] = json!(policy.id.namespace);
    }
    json!({"apiVersion": API_VERSION, "kind": policy.id.kind(), "metadata": metadata, "spec": fields})
}

fn drop_defaults(value: &mut Value, defaults: &Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, field| *field != defaults[name]);
        fields.iter_mut().for_each(|(name, field)| drop_defaults(field, &defaults[name]));
    }
}
