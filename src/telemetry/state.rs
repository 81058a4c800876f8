//! The JSON of `/v1/state`, which `top` and `explain` read. A client may be older or newer than
//! the agent, so every field has a default and reasons are plain strings.

use std::cell::RefCell;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::current::CurrentState;
use super::history::PastReap;
use super::json::PrintableJson;
use crate::api::diagnosis::Diagnosis;
use crate::api::evidence::THRESHOLD_CPU;
use crate::api::report::IncidentHold;
use crate::api::stack::StackEvidence;
use crate::detect::basis::Unknown;
use crate::detect::load::Load;
use crate::detect::report::{NodeReport, PodReport, PolicyReport, Utilization};
use crate::model::hold::Hold;
use crate::model::pod::Pod;
use crate::model::units::seconds;
use crate::remediate::local_guards;
use crate::text::truncate;

/// Why a policy passes a pod over can quote the policy at any length.
const MAX_WHY_BYTES: usize = 400;

#[derive(Debug, Serialize, Deserialize)]
pub struct NodeState<Pods = Vec<PodState>> {
    pub node: String,
    pub pods: Pods,
    #[serde(default)]
    pub reaps: Vec<PastReap>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodState {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub node: String,
    #[serde(flatten)]
    pub utilization: UtilizationState,
    /// The share of about the last 10 s in which it waited for a CPU, where the kernel reports that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure_percent: Option<u64>,
    /// Only while it stays hot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// While it is hot, even if no policy selects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<StackEvidence>,
    /// Over about the last minute, and at the earliest time of the last hour that the agent has measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_load: Option<Load>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest_load: Option<Load>,
    pub policies: Vec<PolicyState>,
    /// The namespace's other policies; only when one pod is asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<PassedOver>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UtilizationState {
    pub usage_millicores: Option<u64>,
    pub usage_percent: Option<u64>,
    pub basis_millicores: Option<u64>,
    pub basis_source: Option<String>,
    pub throttled_percent: Option<u64>,
    /// Why there is no percentage, in a word.
    pub unknown: Option<String>,
    /// The basis's source, or why there is no percentage, in words.
    pub note: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyState {
    pub policy: String,
    pub container: Option<String>,
    #[serde(flatten)]
    pub utilization: UtilizationState,
    pub threshold_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold_cpu_millicores: Option<u64>,
    pub for_seconds: f64,
    pub over_seconds: f64,
    /// Until it violates, if it stays hot.
    pub seconds_left: Option<f64>,
    pub violating: bool,
    pub action: String,
    pub dry_run: bool,
    /// Percent of the basis, oldest first.
    pub plot: Vec<Option<u16>>,
    pub plot_seconds: f64,
    pub only_if_stuck: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect_for_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    pub hold: Option<IncidentHold>,
    /// What would hold it if it violated now, as far as that is known without asking the cluster.
    pub would_hold: Option<IncidentHold>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PassedOver {
    pub policy: String,
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub namespace: Option<String>,
    pub pod: Option<String>,
}

impl Filter {
    pub fn admits(&self, namespace: &str, pod: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
            && self.pod.as_ref().is_none_or(|wanted| wanted == pod)
    }
}

/// Writes a [`NodeState`], with only one pod in memory at a time.
pub(super) fn write(state: &CurrentState, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    let Some(pods) = pods(state, filter) else {
        let why = format!("no sample has finished for {}s", state.since_last_sample.as_secs());
        return Err(io::Error::new(io::ErrorKind::TimedOut, why));
    };
    let reaps = state.history.reaps.iter().filter(|past| filter.admits(&past.namespace, &past.reap.pod));
    let reaps = reaps.map(|past| PastReap::clone(past)).collect();
    let mut out = io::BufWriter::new(PrintableJson(out));
    serde_json::to_writer(
        &mut out,
        &NodeState { node: state.info.node.clone(), pods: Streamed(RefCell::new(pods)), reaps },
    )?;
    out.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}

/// A list whose items are made as they are written.
struct Streamed<I>(RefCell<I>);

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// There are none while the sampler does not answer.
pub fn pods(state: &CurrentState, filter: &Filter) -> Option<impl Iterator<Item = PodState>> {
    let report = &state.snapshot.as_ref()?.report;
    let pod = move |pod_report @ PodReport { pod, utilization, policies, .. }: &PodReport| PodState {
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        uid: pod.uid.to_string(),
        stack: pod_report.stack.clone(),
        recent_load: pod_report.recent_load,
        earliest_load: pod_report.earliest_load,
        node: state.info.node.clone(),
        utilization: UtilizationState::new(utilization, pod_report.cores),
        pressure_percent: pod_report.totals.pressure_percent.map(|percent| percent.round() as u64),
        diagnosis: pod_report.diagnosis().cloned(),
        policies: policies.iter().map(|window| PolicyState::new(state, pod, window)).collect(),
        passed_over: if filter.pod.is_some() { passed_over(report, pod_report) } else { Vec::new() },
    };
    Some(report.pods.iter().filter(|report| filter.admits(&report.pod.namespace, &report.pod.name)).map(pod))
}

fn passed_over(report: &NodeReport, PodReport { pod, namespace, .. }: &PodReport) -> Vec<PassedOver> {
    let nearby = report.policies.iter().filter(|(id, _)| id.may_cover(&pod.namespace));
    let reasons = nearby.filter_map(|(id, policy)| {
        let why = match policy {
            Ok(policy) => policy.passes_over(pod, namespace, report.node.as_ref())?,
            Err(why) => format!("it is invalid: {why}"),
        };
        let why = if why.len() > MAX_WHY_BYTES { format!("{}…", truncate(&why, MAX_WHY_BYTES)) } else { why };
        Some(PassedOver { policy: id.name.clone(), why })
    });
    reasons.collect()
}

impl PolicyState {
    /// The percentage of the basis that is shown at which the pod is hot.
    pub fn hot_percent(&self) -> f64 {
        if self.utilization.is_of_threshold_cpu() { 100.0 } else { self.threshold_percent }
    }

    fn new(state: &CurrentState, pod: &Pod, window: &PolicyReport) -> PolicyState {
        let policy = &window.policy;
        let hold = state.held.get(&(pod.uid.clone(), policy.uid.clone())).map(|held| (&held.hold).into());
        let would_hold = local_guards(pod, policy, Timestamp::now())
            .err()
            .or(state.paused.then(Hold::paused))
            .filter(|_| hold.is_none());
        PolicyState {
            policy: policy.id.name.clone(),
            container: window
                .container
                .and_then(|index| pod.containers.get(index))
                .map(|container| container.name.clone()),
            utilization: UtilizationState::new(&window.utilization, window.cores),
            threshold_percent: window.threshold_percent,
            threshold_cpu_millicores: policy.threshold_cpu.map(|cpu| cpu.0 / 1000),
            for_seconds: window.for_seconds,
            over_seconds: window.over_seconds,
            seconds_left: (window.over_seconds > 0.0).then(|| (window.for_seconds - window.over_seconds).max(0.0)),
            violating: window.violating,
            action: policy.spec.action.name().into(),
            dry_run: state.info.dry_run || policy.spec.dry_run,
            plot: window.plot.columns(),
            plot_seconds: seconds(window.plot.span()),
            only_if_stuck: policy.spec.is_only_if_stuck(),
            suspect_for_seconds: policy.spec.suspect_for_seconds.map(|seconds| seconds.0 as f64),
            diagnosis: window.diagnosis.clone(),
            hold,
            would_hold: would_hold.as_ref().map(IncidentHold::from),
        }
    }
}

impl UtilizationState {
    pub fn is_of_threshold_cpu(&self) -> bool {
        self.basis_source.as_deref() == Some(THRESHOLD_CPU)
    }

    fn new(utilization: &Result<Utilization, Unknown>, cores_without_basis: Option<f64>) -> UtilizationState {
        let scaled = |value: Option<f64>, scale: f64| value.map(|value| (value * scale).round() as u64);
        match utilization {
            Ok(utilization) => UtilizationState {
                usage_millicores: scaled(utilization.cores, 1000.0),
                usage_percent: scaled(utilization.ratio(), 100.0),
                basis_millicores: scaled(Some(utilization.basis.cores()), 1000.0),
                basis_source: Some(utilization.source.name().into()),
                throttled_percent: scaled(utilization.throttled, 100.0),
                unknown: None,
                note: utilization.source.phrase().into(),
            },
            Err(unknown) => UtilizationState {
                usage_millicores: scaled(cores_without_basis, 1000.0),
                unknown: Some(unknown.name().into()),
                note: unknown.phrase().into(),
                ..UtilizationState::default()
            },
        }
    }
}
