//! Pods.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::meta::{Annotations, Condition, Meta, Object, shortened};
use super::resources::{Amounts, Resources, text};
use crate::api::spec::MAX_FOR_SECONDS;
use crate::model::function_names::FunctionNames;
use crate::model::limits::{MAX_POD_CONTAINERS, MAX_POD_LABEL_BYTES, MAX_POD_LABELS};
use crate::model::pod::{Annotation, Container, Exit, Pod, Protection, SAFE_TO_EVICT_ANNOTATION};
use crate::model::swap::Swap;

/// The priority of system-cluster-critical. Users' classes cannot exceed half of it.
const CRITICAL_PRIORITY: i64 = 2_000_000_000;
/// Several times the largest that an agent writes.
const MAX_SWAP_BYTES: usize = 16 << 10;

pub type PodObject = Object<PodObjectSpec, PodObjectStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodObjectSpec {
    node_name: Option<String>,
    containers: Vec<PodContainerSpec>,
    init_containers: Vec<PodContainerSpec>,
    ephemeral_containers: Vec<PodContainerSpec>,
    resources: Resources,
    overhead: Amounts,
    priority: i64,
    priority_class_name: String,
    termination_grace_period_seconds: Option<i64>,
    volumes: Vec<Volume>,
    host_network: bool,
    restart_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodContainerSpec {
    name: String,
    resources: Resources,
    restart_policy: String,
    image: Option<String>,
    liveness_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
    startup_probe: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Probe {
    period_seconds: u32,
    exec: Option<IgnoredAny>,
}

impl PodObjectSpec {
    fn network_probes(&self) -> impl Iterator<Item = &Probe> {
        let containers = self.containers.iter().chain(&self.init_containers);
        let probes = containers.flat_map(|container| container.liveness_probe.iter().chain(&container.readiness_probe));
        probes.filter(|probe| probe.exec.is_none())
    }

    fn probes_per_hour(&self) -> u32 {
        // The API server's default period is 10 s.
        self.network_probes()
            .map(|probe| 3600u32.checked_div(probe.period_seconds).unwrap_or(360))
            .fold(0, u32::saturating_add)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Volume {
    empty_dir: Option<IgnoredAny>,
    host_path: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodObjectStatus {
    phase: String,
    conditions: Vec<Condition>,
    /// The state of a resize, before Kubernetes 1.33 made it a condition.
    resize: String,
    resources: Resources,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    id: String,
    state: ContainerState,
    #[serde(rename = "lastState")]
    last_state: ContainerState,
    started: bool,
    #[serde(rename = "restartCount")]
    restart_count: i64,
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<Running>,
    waiting: Option<IgnoredAny>,
    terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Terminated {
    exit_code: i32,
    reason: String,
}

impl ContainerStatus {
    fn last_exit(&self) -> Option<Exit> {
        let Terminated { exit_code, reason } =
            self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())?;
        Some(Exit { code: *exit_code, is_out_of_memory: reason == "OOMKilled" })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Running {
    started_at: Option<Timestamp>,
}

impl PodObjectStatus {
    fn find_condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// Only if it is true.
    fn condition(&self, name: &str) -> Option<&Condition> {
        self.find_condition(name).filter(|condition| text(&condition.status).eq_ignore_ascii_case("true"))
    }

    fn is_resizing(&self) -> bool {
        !self.resize.is_empty()
            || ["PodResizePending", "PodResizeInProgress"].iter().any(|name| self.condition(name).is_some())
    }
}

fn annotation<T>(value: Option<&Value>, read: impl Fn(&str) -> Option<T>) -> Annotation<T> {
    let Some(value) = value.map(text) else { return Annotation::Absent };
    read(&value).map_or_else(|| Annotation::Unreadable(value.chars().take(64).collect()), Annotation::Set)
}

fn for_seconds(annotations: &Annotations) -> Annotation<u32> {
    let seconds = |text: &str| text.parse().ok().filter(|seconds| i64::from(*seconds) <= MAX_FOR_SECONDS);
    annotation(annotations.for_seconds.as_ref(), seconds)
}

/// A controller's annotations are read as a pod's are.
pub fn protection(kind: &str, meta: &Meta) -> Protection {
    Protection {
        controller: format!("{kind}/{}", meta.name),
        ignore: annotation(meta.annotations.ignore.as_ref(), go_bool),
        for_seconds: for_seconds(&meta.annotations),
        working_in: annotation(meta.annotations.working_in.as_ref(), FunctionNames::parse),
    }
}

fn swap(meta: &Meta) -> Annotation<Box<Swap>> {
    let read = |text: &str| {
        let template_hash =
            shortened(meta.annotations.template_hash.as_ref().filter(|_| text.len() <= MAX_SWAP_BYTES)?);
        Some(Box::new(Swap { template_hash, ..serde_json::from_str(text).ok()? }))
    };
    match annotation(meta.annotations.swap.as_ref(), read) {
        Annotation::Set(swap) if swap.pod_uid != meta.uid => Annotation::Absent,
        other => other,
    }
}

fn do_not_evict(annotations: &Annotations) -> Option<String> {
    let forbidding = [
        ("karpenter.sh/do-not-disrupt", &annotations.do_not_disrupt, true),
        (SAFE_TO_EVICT_ANNOTATION, &annotations.safe_to_evict, false),
    ];
    forbidding.into_iter().find_map(|(key, given, forbids)| {
        (go_bool(&text(given.as_ref()?)) == Some(forbids)).then(|| format!("{key}: \"{forbids}\""))
    })
}

/// The spellings of Go's `strconv.ParseBool`.
fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

impl PodObject {
    /// Whether it has run to its end, and will use no more CPU.
    pub fn finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    fn over_limit(&self) -> Option<String> {
        let labels = &self.metadata.labels;
        if labels.len() > MAX_POD_LABELS {
            Some(format!("{MAX_POD_LABELS} labels"))
        } else if labels.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_POD_LABEL_BYTES {
            Some(format!("{} KiB of labels", MAX_POD_LABEL_BYTES >> 10))
        } else {
            self.has_too_many_containers().then(|| format!("{MAX_POD_CONTAINERS} containers"))
        }
    }

    fn has_too_many_containers(&self) -> bool {
        let spec = &self.spec;
        spec.containers.len() + spec.init_containers.len() + spec.ephemeral_containers.len() > MAX_POD_CONTAINERS
    }

    pub fn into_pod(mut self) -> Pod {
        let over_limit = self.over_limit();
        if over_limit.is_some() {
            self.metadata.labels.clear();
        }
        let containers = if self.has_too_many_containers() { Vec::new() } else { self.containers() };
        let PodObject { metadata: meta, spec, status, .. } = self;
        let owner = meta.controller();
        let annotations = &meta.annotations;
        let is_static = annotations.config_mirror.is_some()
            || annotations.config_source.as_ref().map_or(annotations.config_hash.is_some(), |source| source != "api")
            || owner.as_ref().is_some_and(|owner| owner.kind == "Node" && owner.api_version == "v1");
        let ready = status.condition("Ready");
        // A kubelet that cannot resize pod-level resources does not report them, so the spec is the fact.
        let resources = spec.resources.in_effect(status.resources, false);
        Pod {
            uid: meta.uid.as_str().into(),
            namespace: meta.namespace_or_default(),
            over_limit,
            host_network: spec.host_network,
            has_device: spec.containers.iter().any(|container| container.resources.limits.has_device),
            probes_per_hour: spec.probes_per_hour(),
            node: spec.node_name,
            config_hash: annotations
                .config_hash
                .as_deref()
                .or(annotations.config_mirror.as_deref())
                .filter(|_| is_static)
                .map(shortened),
            created: meta.creation_timestamp,
            containers,
            limit: resources.limits.cpu,
            request: resources.requests.cpu,
            owner,
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32,
            overhead: spec.overhead.cpu,
            ready: ready.is_some(),
            unready_since: status
                .find_condition("Ready")
                .filter(|_| ready.is_none())
                .and_then(|condition| condition.last_transition_time),
            ready_since: ready.and_then(|condition| condition.last_transition_time),
            is_static,
            is_agent: false,
            critical: spec.priority >= CRITICAL_PRIORITY
                || matches!(spec.priority_class_name.as_str(), "system-cluster-critical" | "system-node-critical"),
            terminating: meta.deletion_timestamp.is_some(),
            local_storage: spec.volumes.iter().any(|volume| volume.empty_dir.is_some() || volume.host_path.is_some()),
            runs_to_completion: !matches!(spec.restart_policy.as_str(), "" | "Always"),
            ignore: annotation(annotations.ignore.as_ref(), go_bool),
            do_not_evict: do_not_evict(annotations),
            for_seconds: for_seconds(annotations),
            stuck_in: annotation(annotations.stuck_in.as_ref(), FunctionNames::parse),
            working_in: annotation(annotations.working_in.as_ref(), FunctionNames::parse),
            blocked_by_anti_affinity: status
                .find_condition("PodScheduled")
                .is_some_and(|condition| condition.message.contains("anti-affinity")),
            swap: swap(&meta),
            name: meta.name,
            labels: meta.labels,
        }
    }

    fn containers(&self) -> Vec<Container> {
        let (spec, status) = (&self.spec, &self.status);
        let statuses = || {
            status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses)
                .chain(&status.ephemeral_container_statuses)
        };
        // A pod written by hand says nothing of its containers, and is taken to be running.
        let by_hand = statuses().next().is_none() && matches!(status.phase.as_str(), "" | "Running");
        let init = spec.init_containers.iter().map(|container| (container, container.restart_policy == "Always"));
        let main = spec.containers.iter().map(|container| (container, true));
        let ephemeral = spec.ephemeral_containers.iter().map(|container| (container, false));
        // The API server evicts a Pending pod with no regard to its disruption budget. The init containers also run
        // again, in the phase Running, when a pod gets a new sandbox.
        let is_running = |name: &str| statuses().any(|status| status.name == name && status.state.running.is_some());
        let pod_is_starting = status.phase == "Pending"
            || init.clone().any(|(container, long_running)| !long_running && is_running(&container.name));
        let read = |(container, long_running): (&PodContainerSpec, bool)| {
            let status = statuses().find(|status| status.name == container.name);
            let state = status.map(|status| &status.state);
            let running =
                state.map_or(by_hand && long_running, |state| state.waiting.is_none() && state.terminated.is_none());
            let reported = status.map(|status| status.resources).unwrap_or_default();
            let resources = container.resources.in_effect(reported, self.status.is_resizing());
            let id = status.and_then(|status| status.id.rsplit("://").next()).filter(|id| running && !id.is_empty());
            let awaits_probe = container.startup_probe.is_some() && status.is_some_and(|status| !status.started);
            Container {
                name: container.name.clone(),
                running,
                starting: running && (pod_is_starting || awaits_probe),
                has_restarted: status.is_some_and(|status| status.restart_count > 0),
                last_exit: status.and_then(ContainerStatus::last_exit),
                id: id.map(str::to_owned),
                image: container.image.as_deref().map(shortened),
                started: state.and_then(|state| state.running.as_ref()?.started_at),
                limit: resources.limits.cpu,
                request: resources.requests.cpu,
            }
        };
        init.chain(main).chain(ephemeral).map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::detect::basis::{Basis, Unknown};
    use crate::fixtures::policy;

    fn read(object: Value) -> Pod {
        PodObject::deserialize(&object).unwrap().into_pod()
    }

    #[test]
    fn the_autoscalers_annotations_forbid_an_eviction_with_one_value_each() {
        for (key, forbids) in [("karpenter.sh/do-not-disrupt", true), (SAFE_TO_EVICT_ANNOTATION, false)] {
            let found = |value: bool| read(json!({"metadata": {"annotations": {key: value.to_string()}}})).do_not_evict;
            assert_eq!((found(forbids), found(!forbids)), (Some(format!(r#"{key}: "{forbids}""#)), None));
        }
    }

    #[test]
    fn a_container_is_starting_until_its_pod_is_initialized_and_its_startup_probe_has_passed() {
        let (runs, ended) = (json!({"running": {}}), json!({"terminated": {}}));
        for (phase, init, probe_passed, expected) in [
            ("Pending", &runs, true, [true, true, true]),
            ("Pending", &ended, true, [false, true, true]),
            ("Running", &runs, true, [true, true, true]),
            ("Running", &ended, false, [false, true, false]),
            ("Running", &ended, true, [false, false, false]),
        ] {
            let pod = read(json!({
                "spec": {"initContainers": [{"name": "init"}], "containers": [{"name": "probed", "startupProbe": {}}, {"name": "plain"}]},
                "status": {
                    "phase": phase,
                    "initContainerStatuses": [{"name": "init", "state": init}],
                    "containerStatuses": [{"name": "probed", "state": runs, "started": probe_passed}, {"name": "plain", "state": runs}],
                },
            }));
            assert_eq!(Vec::from_iter(pod.containers.iter().map(|container| container.starting)), expected, "{pod:?}");
        }
    }

    #[test]
    fn a_pod_over_a_limit_is_kept_small_and_selected_only_by_an_empty_selector() {
        let labels =
            |count: usize, length| Value::from_iter((0..count).map(|key| (key.to_string(), "v".repeat(length))));
        for (labels, count, limit) in [
            (labels(200, 63), 64, None),
            (labels(201, 1), 1, Some("200 labels")),
            (labels(100, 300), 1, Some("16 KiB of labels")),
            (labels(1, 1), 65, Some("64 containers")),
        ] {
            let containers = vec![json!({"image": "i".repeat(9000)}); count];
            let object =
                json!({"metadata": {"namespace": "shop", "labels": labels}, "spec": {"containers": containers}});
            let pod = PodObject::deserialize(&object).unwrap().into_pod();
            let unless_safe =
                json!({"podSelector": {"matchExpressions": [{"key": "safe", "operator": "DoesNotExist"}]}});
            assert_eq!(
                (pod.over_limit.as_deref(), policy(unless_safe).selects(&pod, &Default::default(), None)),
                (limit, limit.is_none())
            );
            assert!(policy(json!({})).selects(&pod, &Default::default(), None));
            let is_too_large = Basis::new(&pod, &[], None, None) == Err(Unknown::TooLarge);
            assert_eq!((pod.containers.is_empty(), is_too_large), (count > 64, count > 64));
            assert!(json!(pod).to_string().len() < if limit.is_some() { 1500 } else { 50_000 });
        }
    }
}
