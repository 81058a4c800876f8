//! Runs the agents' own detector, queue and guards on history.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;

use super::coverage::Coverage;
use super::episodes::{Episodes, OpenEpisodes};
use super::findings::{Findings, ReplayFinding};
use super::namespaces::{EVERY_NAMESPACE, copy_in, lacks_namespace_labels};
use super::past::EarlierDecisions;
use super::{HistoryEvent, NodeFacts, StreamId};
use crate::api::spec::Spec;
use crate::detect::detector::{Detector, PodEntry, max_gap};
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::decision::{Decision, Outcome};
use crate::model::namespace::Namespace;
use crate::model::pod::{Pod, Uid};
use crate::model::policy::Policy;
use crate::model::reading::Sample;
use crate::model::units::{Now, nanos};
use crate::remediate::InMemoryCluster;
use crate::remediate::RemediationQueue;
use crate::remediate::run_task;

/// How many findings a rehearsal has made.
pub struct Counts {
    pub reaps: usize,
    pub holds: usize,
    /// The pods that would be reaped too if they were found stuck.
    pub undiagnosed: usize,
}

/// What each sample of a pod needs. A reaped pod is still measured, to see how its episode would have ended.
#[derive(Default)]
struct ReplayedPod {
    reaped: bool,
    evaluated: bool,
    episodes: OpenEpisodes,
}

struct Node {
    facts: NodeFacts,
    detector: Detector<ReplayedPod>,
    queue: RemediationQueue,
    /// The namespaces that have their copies of the policies of every namespace.
    namespaces: HashSet<String>,
}

/// What is kept for the policies as they were given, and not for each cell of a sweep.
#[derive(Default)]
pub struct Details {
    pub coverage: Coverage,
    pub episodes: Episodes,
    seen: HashSet<Uid>,
}

pub struct Rehearsal {
    policies: Vec<Arc<Policy>>,
    /// Whether any decision or report rests on a diagnosis.
    diagnoses: bool,
    nodes: BTreeMap<StreamId, Node>,
    past: BTreeMap<Uid, EarlierDecisions>,
    cluster: InMemoryCluster,
    clock: Rc<Cell<Now>>,
    details: Option<Details>,
    /// Its reaps and holds are listed only along with `details`.
    findings: Findings,
}

impl Rehearsal {
    /// One that only counts reaps and holds. The policies act as if enforced: that is the question that it answers.
    pub fn new(policies: &[Arc<Policy>]) -> Rehearsal {
        let enforced = |policy: &Arc<Policy>| {
            Arc::new(Policy { spec: Spec { dry_run: false, ..policy.spec.clone() }, ..Policy::clone(policy) })
        };
        let clock = Rc::new(Cell::new(Now { mono: Duration::ZERO, wall: Timestamp::UNIX_EPOCH }));
        let shared = clock.clone();
        Rehearsal {
            policies: policies.iter().map(enforced).collect(),
            diagnoses: policies.iter().any(|policy| policy.spec.needs_diagnosis()),
            nodes: BTreeMap::new(),
            past: BTreeMap::new(),
            cluster: InMemoryCluster::new(move || shared.get(), true),
            clock,
            details: None,
            findings: Findings::default(),
        }
    }

    /// One that keeps [`Details`] too.
    pub fn with_details(policies: &[Arc<Policy>], episodes: Episodes) -> Rehearsal {
        let details = Details { episodes, ..Details::default() };
        Rehearsal { details: Some(details), diagnoses: true, ..Rehearsal::new(policies) }
    }

    pub fn coverage(&mut self) -> Option<&mut Coverage> {
        Some(&mut self.details.as_mut()?.coverage)
    }

    pub fn counts(&self) -> Counts {
        Counts {
            reaps: self.past.values().filter(|past| past.reaped).count(),
            holds: self.past.values().map(|past| past.holds.len()).sum(),
            undiagnosed: self.past.values().filter(|past| past.undiagnosed().is_some()).count(),
        }
    }

    /// The whole seconds from the first sample to the last.
    pub fn seconds(&self) -> Option<i64> {
        self.findings.seconds()
    }

    pub fn finish(mut self) -> (Findings, Details) {
        while let Some((_, node)) = self.nodes.pop_first() {
            self.close(node);
        }
        self.findings.undiagnosed = self.past.values().filter_map(EarlierDecisions::undiagnosed).cloned().collect();
        self.findings.undiagnosed.sort_by(|a, b| (&a.namespace, &a.pod).cmp(&(&b.namespace, &b.pod)));
        self.findings.holds.extend(self.past.values().filter_map(EarlierDecisions::unreported).cloned());
        self.findings.holds.sort_by_key(|hold| hold.time);
        let mut details = self.details.unwrap_or_default();
        details.coverage.finish();
        details.episodes.finish();
        (Findings { pods_seen: details.seen.len() as u64, ..self.findings }, details)
    }

    pub fn play(&mut self, stream: StreamId, at: Timestamp, entry: &HistoryEvent) {
        let wall = at.max(self.clock.get().wall);
        let now = Now { mono: wall.as_duration().unsigned_abs(), wall };
        self.clock.set(now);
        match (entry, self.nodes.get_mut(&stream)) {
            (HistoryEvent::Node(facts), _) => self.set_node(stream, facts, now),
            (HistoryEvent::Pod(pod, namespace, then), _) => self.set_pod(stream, pod, namespace, *then),
            (HistoryEvent::Gone(uid), Some(node)) => {
                if let Some((state, details)) = node.detector.cgroups(uid).zip(self.details.as_mut()) {
                    details.episodes.close(std::mem::take(&mut state.episodes), Some(wall));
                }
                node.detector.apply(Change::PodGone(uid.clone()), now);
                self.cluster.apply(&Change::PodGone(uid.clone()));
            }
            (HistoryEvent::Observation(uid, observation), Some(node)) if self.diagnoses => {
                let Some(PodEntry { tracker, .. }) = node.detector.entry(uid) else { return };
                tracker.history.push(&tracker.pod, observation);
            }
            (HistoryEvent::Samples(samples), _) => self.evaluate(stream, samples, now),
            // Its pods' pasts are not forgotten: one that was reaped stays so when the agent connects again.
            (HistoryEvent::Closed, _) => self.nodes.remove(&stream).into_iter().for_each(|node| self.close(node)),
            _ => {}
        }
    }

    fn set_node(&mut self, stream: StreamId, facts: &NodeFacts, now: Now) {
        let node = self.nodes.entry(stream).or_insert_with(|| {
            let queue = RemediationQueue::new(false, facts.interval());
            let mut node =
                Node { facts: facts.clone(), detector: Detector::default(), queue, namespaces: HashSet::new() };
            let placed = self.policies.iter().filter(|policy| policy.id.namespace != EVERY_NAMESPACE);
            placed.for_each(|policy| node.add_policy(policy.clone(), &self.cluster, now));
            node
        });
        node.detector.apply(Change::Node(facts.labels.clone()), now);
        if let Some(details) = &mut self.details {
            node.detector.entries.iter().for_each(|entry| details.coverage.select(&entry.tracker));
        }
    }

    fn set_pod(&mut self, stream: StreamId, pod: &Arc<Pod>, namespace: &Namespace, then: Now) {
        let Some(node) = self.nodes.get_mut(&stream) else { return };
        if node.namespaces.insert(pod.namespace.clone()) {
            let everywhere = self.policies.iter().filter(|policy| policy.id.namespace == EVERY_NAMESPACE);
            everywhere.for_each(|policy| node.add_policy(copy_in(policy, &pod.namespace), &self.cluster, then));
        }
        self.cluster.apply(&Change::Pod(pod.clone(), namespace.clone()));
        node.detector.apply(Change::Pod(pod.clone(), namespace.clone()), then);
        if let Some(state) = node.detector.cgroups(&pod.uid) {
            state.reaped = self.past.get(&pod.uid).is_some_and(|past| past.reaped);
        }
        if let Some(details) = &mut self.details {
            let labels = node.detector.node.as_ref();
            let is_undecided =
                self.policies.iter().any(|policy| lacks_namespace_labels(policy, pod, namespace, labels));
            details.coverage.set_undecided(pod, is_undecided);
            details.seen.insert(pod.uid.clone());
            node.detector.entry(&pod.uid).into_iter().for_each(|entry| details.coverage.select(&entry.tracker));
        }
    }

    fn close(&mut self, node: Node) {
        for PodEntry { tracker, cgroups: state } in node.detector.entries {
            self.cluster.apply(&Change::PodGone(tracker.pod.uid.clone()));
            if let Some(details) = &mut self.details {
                details.episodes.close(state.episodes, None);
            }
        }
    }

    fn evaluate(&mut self, stream: StreamId, samples: &[(Uid, Sample)], now: Now) {
        let Some(node) = self.nodes.get_mut(&stream) else { return };
        self.findings.from.get_or_insert(now.wall);
        self.findings.to = Some(now.wall);
        let candidates = node.observe(samples, self.details.as_mut(), now.wall);
        for candidate in candidates.iter().filter(|candidate| candidate.violating && candidate.is_pending()) {
            let Some(outcome) = candidate.diagnosis_hold().map(Outcome::Held) else { continue };
            let decision = Decision { candidate: candidate.clone(), workload: None, dry_run: false, outcome };
            let past = self.past.entry(candidate.pod.uid.clone()).or_default();
            let hold = ReplayFinding::new(&decision, &node.facts.name, now.wall);
            if let Some(state) = node.detector.cgroups(&candidate.pod.uid) {
                state.episodes.set_pending_hold(&candidate.policy.id, &hold);
            }
            past.pending = Some(Box::new(hold));
        }
        for decision in node.decide(&candidates, &self.cluster, now) {
            self.cluster.remember(&decision);
            let Candidate { pod, policy, .. } = &decision.candidate;
            if let Some((state, hold)) = node.detector.cgroups(&pod.uid).zip(decision.hold()) {
                state.episodes.add_hold(&policy.id, hold.reason);
            }
            let past = self.past.entry(pod.uid.clone()).or_default();
            let hold = decision.hold().map(|_| ReplayFinding::new(&decision, &node.facts.name, now.wall));
            hold.iter().for_each(|hold| past.follow_diagnosis(hold));
            let list = match &decision.outcome {
                Outcome::Reaped { .. } => {
                    past.reaped = true;
                    &mut self.findings.reaps
                }
                Outcome::Held(hold) if past.add_hold(&policy.id.name, hold.reason, decision.candidate.verdict()) => {
                    &mut self.findings.holds
                }
                _ => {
                    if let Some((state, hold)) = node.detector.cgroups(&pod.uid).zip(hold) {
                        state.episodes.add_unlisted_hold(&policy.id, hold);
                    }
                    continue;
                }
            };
            let finding = self.details.is_some().then(|| ReplayFinding::new(&decision, &node.facts.name, now.wall));
            if let Some(state) = node.detector.cgroups(&pod.uid) {
                state.reaped = past.reaped;
                finding.iter().for_each(|finding| state.episodes.add_finding(&policy.id, finding));
            }
            list.extend(finding);
        }
    }
}

impl Node {
    fn add_policy(&mut self, policy: Arc<Policy>, cluster: &InMemoryCluster, now: Now) {
        let change = Change::Policy(policy.id.clone(), Ok(policy));
        cluster.apply(&change);
        self.detector.apply(change, now);
    }

    fn observe(
        &mut self,
        samples: &[(Uid, Sample)],
        mut details: Option<&mut Details>,
        now: Timestamp,
    ) -> Vec<Candidate> {
        self.detector.select();
        if let Some(details) = &mut details {
            let refused = self.detector.refused.iter();
            refused.for_each(|(id, cause)| details.coverage.refuse(id, cause));
        }
        let (gap, mut candidates) = (nanos(max_gap(self.facts.interval())), Vec::new());
        for (index, (uid, sample)) in samples.iter().enumerate() {
            // Samples mostly come in the detector's own order, which saves hashing each UID.
            let entry = match self.detector.entries.get_mut(index) {
                Some(entry) if entry.tracker.pod.uid == *uid => Some(entry),
                _ => self.detector.entry(uid),
            };
            let Some(PodEntry { tracker, cgroups: state }) = entry else { continue };
            if state.reaped && details.is_none() {
                continue;
            }
            tracker.observe(sample, gap);
            if let Some(Details { coverage, episodes, .. }) = &mut details {
                state.evaluated = state.evaluated || coverage.observe(tracker);
                episodes.observe(&mut state.episodes, tracker, now);
            }
            for candidate in tracker.candidates() {
                state.episodes.add_candidate(&candidate);
                candidates.extend((!state.reaped).then_some(candidate));
            }
        }
        candidates
    }

    fn decide(&mut self, candidates: &[Candidate], cluster: &InMemoryCluster, now: Now) -> Vec<Decision> {
        let mut decisions = Vec::new();
        let mut step = self.queue.step(candidates, now);
        loop {
            decisions.extend(step.decisions);
            if step.tasks.is_empty() {
                return decisions;
            }
            cluster.apply(&Change::Node(self.detector.node.clone()));
            for task in step.tasks {
                let finished = run_task(cluster, task, &|_| true).now_or_never();
                self.queue.finish(finished.expect("a cluster in memory answers at once"), now);
            }
            step = self.queue.next_step(now);
        }
    }
}
