//! Runs the agents' own detector, queue and guards on history.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use serde::Serialize;

use super::coverage::Coverage;
use super::{Entry, NodeFacts};
use crate::api::evidence::Evidence;
use crate::api::spec::Spec;
use crate::detect::detector::{Detector, PodEntry, max_gap};
use crate::model::change::Change;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::Reason;
use crate::model::observation::Observation;
use crate::model::pod::Uid;
use crate::model::policy::Policy;
use crate::model::reading::Sample;
use crate::model::units::{Now, nanos};
use crate::remediate::in_memory::InMemoryCluster;
use crate::remediate::queue::RemediationQueue;
use crate::remediate::run_task;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub time: Timestamp,
    pub namespace: String,
    pub pod: String,
    pub uid: Uid,
    pub node: String,
    pub policy: String,
    pub workload: Option<String>,
    pub action: &'static str,
    pub evidence: Evidence,
    /// For a hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub reaps: Vec<Finding>,
    /// The first of each pod, policy and reason.
    pub holds: Vec<Finding>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub pods_seen: u64,
}

impl Findings {
    /// The pods that only the lack of a diagnosis kept from being reaped, each as `namespace/name`.
    pub fn undiagnosed(&self) -> Vec<String> {
        let reaped: HashSet<&Uid> = self.reaps.iter().map(|reap| &reap.uid).collect();
        let held = self.holds.iter().filter(|hold| hold.reason == Some(Reason::Undiagnosed.name()));
        let pods: BTreeSet<_> = held
            .filter(|hold| !reaped.contains(&hold.uid))
            .map(|hold| (&hold.namespace, &hold.pod, &hold.uid))
            .collect();
        pods.into_iter().map(|(namespace, name, _)| format!("{namespace}/{name}")).collect()
    }
}

/// What has happened to a pod. It is kept when the pod goes, which may only be a gap in the history.
#[derive(Default)]
struct Past {
    reaped: bool,
    holds: HashSet<(String, &'static str)>,
}

struct Node {
    facts: NodeFacts,
    detector: Detector<()>,
    queue: RemediationQueue,
    pods: HashSet<Uid>,
}

pub struct Rehearsal {
    policies: Vec<Change>,
    nodes: BTreeMap<u64, Node>,
    past: HashMap<Uid, Past>,
    cluster: InMemoryCluster,
    clock: Rc<Cell<Now>>,
    pub findings: Findings,
    pub coverage: Coverage,
}

impl Rehearsal {
    /// The policies act as if enforced: that is the question that a rehearsal answers.
    pub fn new(policies: &[Arc<Policy>]) -> Rehearsal {
        let enforced = |policy: &Arc<Policy>| {
            let spec = Spec { dry_run: false, ..policy.spec.clone() };
            Change::Policy(policy.id.clone(), Ok(Arc::new(Policy { spec, ..Policy::clone(policy) })))
        };
        let policies: Vec<Change> = policies.iter().map(enforced).collect();
        let clock = Rc::new(Cell::new(Now { mono: Duration::ZERO, wall: Timestamp::UNIX_EPOCH }));
        let shared = clock.clone();
        let cluster = InMemoryCluster::new(move || shared.get(), true);
        policies.iter().for_each(|policy| cluster.apply(policy));
        Rehearsal {
            policies,
            nodes: BTreeMap::new(),
            past: HashMap::new(),
            cluster,
            clock,
            findings: Findings::default(),
            coverage: Coverage::default(),
        }
    }

    pub fn play(&mut self, stream: u64, at: Timestamp, entry: &Entry) {
        let wall = at.max(self.clock.get().wall);
        let now = Now { mono: wall.as_duration().unsigned_abs(), wall };
        self.clock.set(now);
        match (entry, self.nodes.get_mut(&stream)) {
            (Entry::Node(facts), _) => {
                let node = self.nodes.entry(stream).or_insert_with(|| {
                    let mut detector = Detector::default();
                    self.policies.iter().for_each(|policy| detector.apply(policy.clone(), now));
                    Node {
                        facts: facts.clone(),
                        detector,
                        queue: RemediationQueue::new(false, facts.interval()),
                        pods: HashSet::new(),
                    }
                });
                node.detector.apply(Change::Node(facts.labels.clone()), now);
                node.detector.entries.iter().for_each(|entry| self.coverage.select(&entry.tracker));
            }
            (Entry::Pod(pod, then), Some(node)) => {
                node.pods.insert(pod.uid.clone());
                self.cluster.apply(&Change::Pod(pod.clone()));
                self.findings.pods_seen += u64::from(!self.past.contains_key(&pod.uid));
                let past = self.past.entry(pod.uid.clone()).or_default();
                if !past.reaped {
                    node.detector.apply(Change::Pod(pod.clone()), *then);
                }
                node.detector.entry(&pod.uid).into_iter().for_each(|entry| self.coverage.select(&entry.tracker));
            }
            (Entry::Gone(uid), Some(node)) => {
                node.pods.remove(uid);
                node.detector.apply(Change::PodGone(uid.clone()), now);
                self.cluster.apply(&Change::PodGone(uid.clone()));
            }
            (Entry::Observation(uid, observation), Some(node)) => {
                let Some(PodEntry { tracker, .. }) = node.detector.entry(uid) else { return };
                // Whether a pod is hot depends on the policy, which a source of bytes alone does not know.
                if observation.traffic.tcp.is_none() && tracker.is_hot() {
                    tracker.history.push(&Observation { hot: true, ..observation.clone() });
                } else {
                    tracker.history.push(observation);
                }
            }
            (Entry::History(uid, history), Some(node)) => {
                node.detector.entry(uid).into_iter().for_each(|entry| entry.tracker.history.clone_from(history));
            }
            (Entry::Samples(samples), Some(_)) => self.evaluate(stream, samples, now),
            // Its pods are not forgotten: one that was reaped stays so when the agent connects again.
            (Entry::Closed, Some(_)) => {
                let pods = self.nodes.remove(&stream).into_iter().flat_map(|node| node.pods);
                pods.for_each(|uid| self.cluster.apply(&Change::PodGone(uid)));
            }
            (_, None) => {}
        }
    }

    fn evaluate(&mut self, stream: u64, samples: &[(Uid, Sample)], now: Now) {
        let Some(Node { facts, detector, queue, .. }) = self.nodes.get_mut(&stream) else { return };
        self.findings.from.get_or_insert(now.wall);
        self.findings.to = Some(now.wall);
        let (gap, mut candidates) = (nanos(max_gap(facts.interval())), Vec::new());
        for (uid, sample) in samples {
            if let Some(entry) = detector.entry(uid) {
                entry.tracker.observe(sample, gap);
                self.coverage.observe(&entry.tracker);
                candidates.extend(entry.tracker.candidates());
            }
        }
        let mut decisions = Vec::new();
        loop {
            let step = queue.step(&candidates, now);
            decisions.extend(step.decisions);
            if step.tasks.is_empty() {
                break;
            }
            self.cluster.apply(&Change::Node(detector.node.clone()));
            for task in step.tasks {
                let finished = run_task(&self.cluster, task, &|_| true).now_or_never();
                queue.finish(finished.expect("a cluster in memory answers at once"), now);
            }
        }
        for decision in decisions {
            let past = self.past.entry(decision.candidate.pod.uid.clone()).or_default();
            let finding = finding(&decision, &facts.name, now.wall);
            match decision.outcome {
                Outcome::Reaped { .. } => {
                    past.reaped = true;
                    detector.apply(Change::PodGone(finding.uid.clone()), now);
                    self.findings.reaps.push(finding);
                }
                Outcome::Held(hold) if past.holds.insert((finding.policy.clone(), hold.reason.name())) => {
                    self.findings.holds.push(Finding {
                        reason: Some(hold.reason.name()),
                        detail: Some(hold.detail),
                        ..finding
                    });
                }
                _ => {}
            }
        }
    }
}

fn finding(decision: &Decision, node: &str, time: Timestamp) -> Finding {
    let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
    Finding {
        time,
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        node: pod.node.clone().unwrap_or_else(|| node.into()),
        policy: policy.id.name.clone(),
        workload: decision.workload.as_ref().map(|workload| workload.title()),
        action: policy.spec.action.name(),
        evidence: decision.candidate.evidence.clone(),
        reason: None,
        detail: None,
    }
}
