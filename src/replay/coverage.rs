//! Which of the selected pods a replay could evaluate, and why it could not evaluate the others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::namespaces::stands_for;
use crate::detect::basis::Unknown;
use crate::detect::rule::JITTER;
use crate::detect::tracker::PodTracker;
use crate::model::pod::{Pod, Uid};
use crate::model::policy::PolicyId;
use crate::model::units::Nanos;
use crate::text::{count, first_few};

/// Why a pod was not evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cause {
    pub reason: &'static str,
    pub detail: &'static str,
    /// Whether the history lacks series or labels that would have settled it.
    #[serde(skip)]
    pub is_missing_series: bool,
}

impl Cause {
    pub const TOO_SHORT: Cause = Cause {
        reason: "too_short",
        detail: "it was never measured for as long as forSeconds",
        is_missing_series: false,
    };
    const NO_NAMESPACE_LABELS: Cause = Cause {
        reason: "no_namespace_labels",
        detail: "a namespaceSelector needs the labels of its namespace, which the recording does not have; record again from up-to-date agents, or select namespaces by kubernetes.io/metadata.name",
        is_missing_series: true,
    };
}

impl From<Unknown> for Cause {
    fn from(unknown: Unknown) -> Cause {
        Cause { reason: unknown.name(), detail: unknown.phrase(), is_missing_series: false }
    }
}

/// The pods that were not evaluated for one cause.
#[derive(Serialize)]
pub struct NotEvaluated {
    #[serde(flatten)]
    pub cause: Cause,
    /// Each as `namespace/name`.
    pub pods: Vec<String>,
}

impl NotEvaluated {
    pub fn sentence(&self) -> String {
        let (pods, names) = (count(self.pods.len(), "pod"), first_few(&self.pods));
        let each = if self.pods.len() > 1 { "for each, " } else { "" };
        format!("{pods} ({names}) could not be evaluated: {each}{}", self.cause.detail)
    }
}

struct SelectedPod {
    /// `namespace/name`.
    name: String,
    /// Absent once the pod has been evaluated.
    cause: Option<Cause>,
    /// For how many nanoseconds it has been measured without a break, once it has been measured at all.
    measured: Option<Nanos>,
}

#[derive(Default)]
pub struct Coverage {
    pods: HashMap<Uid, SelectedPod>,
    /// The policies that selected some pod.
    pub policies: BTreeSet<PolicyId>,
    /// The pods that a cluster-wide policy may or may not select, each as `namespace/name`.
    undecided: HashMap<Uid, String>,
    /// The policies that passed a limit on some node, with the first cause.
    refused: BTreeMap<PolicyId, String>,
}

impl Coverage {
    /// Counts the pod if some policy selects it.
    pub fn select(&mut self, tracker: &PodTracker) {
        let pod = &tracker.pod;
        self.policies.extend(tracker.policies.iter().map(|selected| selected.policy.id.clone()));
        if !tracker.policies.is_empty() && !self.pods.contains_key(&pod.uid) {
            self.add(pod.uid.clone(), format!("{}/{}", pod.namespace, pod.name), Unknown::NotRunning.into());
        }
    }

    pub fn set_undecided(&mut self, pod: &Pod, is_undecided: bool) {
        match is_undecided {
            true => self.undecided.insert(pod.uid.clone(), format!("{}/{}", pod.namespace, pod.name)),
            false => self.undecided.remove(&pod.uid),
        };
    }

    /// Counts the undecided pods that no other policy selects.
    pub fn finish(&mut self) {
        for (uid, name) in self.undecided.clone() {
            if !self.pods.contains_key(&uid) {
                self.add(uid, name, Cause::NO_NAMESPACE_LABELS);
            }
        }
    }

    pub fn refuse(&mut self, policy: &PolicyId, cause: &str) {
        if !self.refused.contains_key(policy) {
            self.refused.insert(policy.clone(), cause.into());
        }
    }

    pub fn refused_warning(&self) -> Option<String> {
        let cause = self.refused.values().next()?;
        Some(format!(
            "an agent would refuse {}, so reaps may be missing: {cause}",
            policies_phrase(self.refused.keys())
        ))
    }

    pub fn undecided_warning(&self) -> Option<String> {
        let pods = count(self.undecided.len(), "pod");
        (!self.undecided.is_empty()).then(|| {
            format!("the recording has no labels for the namespaces of {pods}, so a cluster-wide policy's reaps may be missing")
        })
    }

    /// Counts a selected pod that has not been measured.
    pub fn add(&mut self, uid: Uid, name: String, cause: Cause) {
        self.pods.insert(uid, SelectedPod { name, cause: Some(cause), measured: None });
    }

    /// Takes a pod's latest sample. Gives whether it is evaluated: measured for a policy's whole window.
    pub fn observe(&mut self, tracker: &PodTracker) -> bool {
        if tracker.policies.is_empty() {
            return false;
        }
        let Some(pod) = self.pods.get_mut(&tracker.pod.uid) else { return false };
        if pod.cause.is_none() {
            return true;
        }
        let (mut shortest_window, mut cause) = (None, None);
        for selected in &tracker.policies {
            for window in &selected.windows {
                match &window.basis {
                    Err(Unknown::NotRunning) => {}
                    Err(unknown) => cause = Some((*unknown).into()),
                    Ok(_) if let Some(why) = window.not_counted(tracker.sample.at) => cause = Some(why.into()),
                    Ok(basis) if basis.delta(&tracker.deltas).is_none() => cause = Some(Cause::TOO_SHORT),
                    Ok(_) => shortest_window = Some(selected.timing.window.min(shortest_window.unwrap_or(u64::MAX))),
                }
            }
        }
        match (shortest_window, &mut pod.measured) {
            (Some(window), measured) => {
                let measured = measured.insert(measured.unwrap_or(0) + tracker.length);
                pod.cause = (*measured + JITTER < window).then_some(Cause::TOO_SHORT);
            }
            (None, Some(measured)) => *measured = 0,
            (None, None) => pod.cause = cause.or(pod.cause),
        }
        pod.cause.is_none()
    }

    /// A pod that has been evaluated stays so.
    pub fn set_cause(&mut self, uid: &str, cause: Cause) {
        if let Some(SelectedPod { cause: Some(known), .. }) = self.pods.get_mut(uid) {
            *known = cause;
        }
    }

    /// Whether the policy, or one of its copies, selected some pod.
    pub fn is_used(&self, given: &PolicyId) -> bool {
        self.policies.iter().any(|id| stands_for(id, given))
    }

    pub fn is_evaluated(&self, uid: &str) -> bool {
        self.pods.get(uid).is_some_and(|pod| pod.cause.is_none())
    }

    pub fn selected(&self) -> usize {
        self.pods.len()
    }

    pub fn evaluated(&self) -> usize {
        self.pods.values().filter(|pod| pod.cause.is_none()).count()
    }

    pub fn not_evaluated(&self) -> Vec<NotEvaluated> {
        let mut groups: BTreeMap<Cause, Vec<String>> = BTreeMap::new();
        for pod in self.pods.values() {
            pod.cause.iter().for_each(|cause| groups.entry(*cause).or_default().push(pod.name.clone()));
        }
        groups.values_mut().for_each(|pods| pods.sort_unstable());
        groups.into_iter().map(|(cause, pods)| NotEvaluated { cause, pods }).collect()
    }
}

/// `policy shop/web`, or `205 policies (shop/a, shop/b, shop/c and 202 more)`.
pub fn policies_phrase<'a>(ids: impl IntoIterator<Item = &'a PolicyId>) -> String {
    match &Vec::from_iter(ids.into_iter().map(PolicyId::to_string))[..] {
        [only] => format!("policy {only}"),
        names => format!("{} policies ({})", names.len(), first_few(names)),
    }
}
