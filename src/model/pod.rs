//! The facts about a pod that decisions rest on. Recordings store these types: add fields, with
//! defaults, and never rename one.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::api::selector::Labels;
use crate::api::units::Seconds;
use crate::model::function_names::FunctionNames;
use crate::model::swap::{SWAP_ANNOTATION, Swap};
use crate::model::units::Cpu;

pub type Uid = Arc<str>;

pub const IGNORE_ANNOTATION: &str = "reaper.cpu.limit.check/ignore";
/// The cluster autoscaler's.
pub const SAFE_TO_EVICT_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const FOR_SECONDS_ANNOTATION: &str = "reaper.cpu.limit.check/for-seconds";
pub const STUCK_IN_ANNOTATION: &str = "reaper.cpu.limit.check/stuck-in";
pub const WORKING_IN_ANNOTATION: &str = "reaper.cpu.limit.check/working-in";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    pub uid: Uid,
    pub namespace: String,
    /// The size limit that the pod exceeds, if any. The pod's labels and containers are then left out, and no policy
    /// selects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_limit: Option<String>,
    pub name: String,
    pub node: Option<String>,
    /// A static pod's cgroup is named for its config hash, not for the UID of its mirror.
    pub config_hash: Option<String>,
    pub labels: Labels,
    pub created: Option<Timestamp>,
    /// In the order of the spec, so that a container keeps its index for the pod's life.
    pub containers: Vec<Container>,
    /// The pod-level limit.
    pub limit: Option<Cpu>,
    /// The pod-level request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Cpu>,
    /// What its RuntimeClass allows the sandbox itself.
    pub overhead: Option<Cpu>,
    pub owner: Option<Owner>,
    pub grace_seconds: u32,
    pub ready: bool,
    /// Absent for a Ready pod, and for one whose status does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unready_since: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    pub is_static: bool,
    pub is_agent: bool,
    pub critical: bool,
    pub terminating: bool,
    pub local_storage: bool,
    /// Whether its `restartPolicy` is other than `Always`, as that of a Job's pod is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_to_completion: bool,
    pub host_network: bool,
    /// Whether the pod has huge pages, or a device such as a GPU. Programs that use either often poll by design.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_device: bool,
    /// How often the kubelet probes its containers over the network, all probes together.
    pub probes_per_hour: u32,
    pub ignore: Annotation<bool>,
    /// Another tool's annotation that forbids evicting it, as `key: "value"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub do_not_evict: Option<String>,
    pub for_seconds: Annotation<u32>,
    #[serde(skip_serializing_if = "Annotation::is_absent")]
    pub stuck_in: Annotation<FunctionNames>,
    #[serde(skip_serializing_if = "Annotation::is_absent")]
    pub working_in: Annotation<FunctionNames>,
    /// Whether the scheduler finds no node for it, and names anti-affinity as a cause.
    #[serde(skip)]
    pub blocked_by_anti_affinity: bool,
    /// Not recorded: a replay makes its own decisions.
    #[serde(skip)]
    pub swap: Annotation<Box<Swap>>,
}

impl Pod {
    pub fn cgroup_uid(&self) -> &str {
        self.config_hash.as_deref().unwrap_or(&self.uid)
    }

    pub fn reference(&self) -> Owner {
        Owner { api_version: "v1".into(), kind: "Pod".into(), name: self.name.clone(), uid: self.uid.to_string() }
    }

    pub fn running(&self) -> impl Iterator<Item = (usize, &Container)> {
        self.containers.iter().enumerate().filter(|(_, container)| container.running)
    }

    pub fn probes_per_second(&self) -> f64 {
        f64::from(self.probes_per_hour) / 3600.0
    }

    pub fn has_restarted(&self) -> bool {
        self.containers.iter().any(|container| container.has_restarted)
    }

    /// `wanted`, or else its own. Never 0, which is a force delete: the pod's object would go before its processes, and a StatefulSet
    /// would start a second pod of the same name.
    pub fn grace_period(&self, wanted: Option<Seconds>) -> Seconds {
        wanted.unwrap_or(Seconds(self.grace_seconds.into())).max(Seconds(1))
    }

    pub fn swap(&self) -> Option<&Swap> {
        if let Annotation::Set(swap) = &self.swap { Some(swap) } else { None }
    }

    /// Whether a Deployment's ReplicaSet counts it among its replicas. A swap ends that, but anyone may put the label and
    /// the owner back, and leave the swap's annotation.
    pub fn is_in_replica_set(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == "ReplicaSet") && self.labels.contains_key(TEMPLATE_HASH)
    }

    /// The pod as it was before it was taken from its ReplicaSet.
    pub fn before_swap(&self) -> Pod {
        let mut pod = Pod { swap: Annotation::Absent, ..self.clone() };
        if let Some(Swap { replica_set, replica_set_uid, template_hash, .. }) = self.swap().cloned() {
            pod.owner = Some(Owner {
                api_version: "apps/v1".into(),
                kind: "ReplicaSet".into(),
                name: replica_set,
                uid: replica_set_uid,
            });
            pod.labels.insert(TEMPLATE_HASH.into(), template_hash);
        }
        pod
    }

    /// Our annotations whose values mean nothing, with those values.
    pub fn unreadable_annotations(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let values = [
            (IGNORE_ANNOTATION, self.ignore.unreadable()),
            (FOR_SECONDS_ANNOTATION, self.for_seconds.unreadable()),
            (STUCK_IN_ANNOTATION, self.stuck_in.unreadable()),
            (WORKING_IN_ANNOTATION, self.working_in.unreadable()),
            (SWAP_ANNOTATION, self.swap.unreadable()),
        ];
        values.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub running: bool,
    /// Whether it runs while its pod is still Pending or initializing, or before its startup probe has passed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_restarted: bool,
    /// How its latest run that has ended did so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<Exit>,
    /// Absent in a pod that was written by hand.
    pub id: Option<String>,
    pub image: Option<String>,
    pub started: Option<Timestamp>,
    pub limit: Option<Cpu>,
    pub request: Option<Cpu>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Exit {
    pub code: i32,
    pub is_out_of_memory: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Annotation<T> {
    #[default]
    Absent,
    Set(T),
    Unreadable(String),
}

impl<T> Annotation<T> {
    fn is_absent(&self) -> bool {
        matches!(self, Annotation::Absent)
    }

    pub fn value(&self) -> Option<&T> {
        if let Annotation::Set(value) = self { Some(value) } else { None }
    }

    pub fn unreadable(&self) -> Option<&str> {
        match self {
            Annotation::Unreadable(value) => Some(value),
            _ => None,
        }
    }
}

/// A controller, as an owner reference names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// Our protective annotations on one of a pod's controllers, such as its Deployment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Protection {
    /// As `KIND/NAME`.
    pub controller: String,
    pub ignore: Annotation<bool>,
    pub for_seconds: Annotation<u32>,
    pub working_in: Annotation<FunctionNames>,
}

/// A pod's top controller, or the pod itself when it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub namespace: String,
    pub top: Owner,
    /// Labels that all of its pods carry; other pods may carry them too.
    pub labels: Arc<Labels>,
    /// How many replicas the workload wanted when it was looked up, or 0 if that is not known.
    pub replicas: u32,
    direct: Option<Owner>,
}

const MANY_REPLICAS: u32 = 10;
/// How long after its scheduled time a CronJob's pod may be created, allowing for skewed clocks.
const MINUTES_LATE: Range<i64> = -60..30 * 24 * 60;

pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// Argo Rollouts' name for it.
pub const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";
/// Labels that tell one revision of a workload from the next.
pub const REVISION_LABELS: [&str; 2] = [TEMPLATE_HASH, ROLLOUT_HASH];

impl Workload {
    /// `above` is the controller of the pod's controller.
    pub fn new(pod: &Pod, above: Option<Owner>, labels: Labels) -> Workload {
        let top = above.or_else(|| pod.owner.clone()).unwrap_or_else(|| pod.reference());
        Workload {
            namespace: pod.namespace.clone(),
            top,
            labels: Arc::new(labels),
            replicas: 0,
            direct: pod.owner.clone(),
        }
    }

    /// With no API server to ask: a Deployment's ReplicaSets end in their template's hash.
    pub fn guess(pod: &Pod) -> Workload {
        let above = pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet").and_then(|owner| {
            let hash = pod.labels.get(TEMPLATE_HASH)?;
            let name = owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')?;
            Some(Owner {
                api_version: "apps/v1".into(),
                kind: "Deployment".into(),
                name: name.into(),
                uid: String::new(),
            })
        });
        Workload::new(pod, above, Labels::new())
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        // The ReplicaSets of a Deployment, and the Jobs of a CronJob, differ only after the last dash.
        fn stem(owner: &Owner) -> Option<&str> {
            owner.name.rsplit_once('-').map(|(stem, _)| stem)
        }
        pod.namespace == self.namespace
            && match (&self.direct, &pod.owner) {
                (None, None) => pod.name == self.top.name,
                (Some(ours), Some(theirs)) if ours.kind == theirs.kind => {
                    ours.name == theirs.name
                        || (*ours != self.top && stem(ours).is_some() && stem(ours) == stem(theirs))
                }
                _ => false,
            }
    }

    pub fn is_bare_pod(&self) -> bool {
        self.direct.is_none()
    }

    pub fn title(&self) -> String {
        Workload::title_of(&self.top)
    }

    pub fn title_of(top: &Owner) -> String {
        format!("{}/{}", top.kind, top.name)
    }

    /// The title that metrics and replays give the pod's workload, which is the same whether or not that has been looked
    /// up. Without `known`, it goes by the names that controllers give to what they create.
    pub fn label(pod: &Pod, known: Option<&Workload>) -> String {
        let top = known.map_or_else(|| Workload::guess(&pod.before_swap()).subject(pod), |known| known.subject(pod));
        let above = top.name.rsplit_once('-').and_then(|(stem, suffix)| match top.kind.as_str() {
            "Job" if is_scheduled_time(suffix, pod) => Some(format!("CronJob/{stem}")),
            "ReplicaSet" if pod.labels.get(ROLLOUT_HASH)? == suffix => Some(format!("Rollout/{stem}")),
            _ => None,
        });
        above.unwrap_or_else(|| Workload::title_of(&top))
    }

    /// What Events and reports are about. A static pod's controller is its Node, which is in no namespace.
    pub fn subject(&self, pod: &Pod) -> Owner {
        if pod.is_static { pod.reference() } else { self.top.clone() }
    }

    /// Their number, if it has so many that their agents should not all ask the API server at once.
    pub fn many_replicas(&self) -> Option<u32> {
        Some(self.replicas).filter(|replicas| *replicas >= MANY_REPLICAS)
    }
}

/// The name of a CronJob's Job ends in its scheduled time, in minutes since 1970, which has eight digits.
fn is_scheduled_time(suffix: &str, pod: &Pod) -> bool {
    let Some(due) = suffix.parse::<u32>().ok().filter(|_| suffix.len() == 8) else { return false };
    pod.created.is_none_or(|created| MINUTES_LATE.contains(&(created.as_second() / 60 - i64::from(due))))
}
