//! Drives the agents' own judge, desk and guards with history.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use serde::Serialize;

use super::{Entry, NodeFacts};
use crate::api::evidence::Evidence;
use crate::api::spec::Spec;
use crate::detect::detector::{Change, Judge, max_gap};
use crate::model::pod::Uid;
use crate::model::policy::Policy;
use crate::model::reading::Sample;
use crate::model::units::{Now, nanos};
use crate::remediate::carry_out;
use crate::remediate::in_memory::Memory;
use crate::remediate::queue::Desk;
use crate::remediate::task::{News, Notice};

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
    pub pods_selected: u64,
}

/// What is remembered of a pod while it lives.
#[derive(Default)]
struct Past {
    selected: bool,
    reaped: bool,
    holds: HashSet<(String, &'static str)>,
}

struct Node {
    facts: NodeFacts,
    judge: Judge<()>,
    desk: Desk,
    pods: HashSet<Uid>,
}

pub struct Rehearsal {
    policies: Vec<Change>,
    nodes: BTreeMap<u64, Node>,
    past: HashMap<Uid, Past>,
    world: Memory,
    clock: Rc<Cell<Now>>,
    pub findings: Findings,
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
        let world = Memory::new(move || shared.get(), true);
        policies.iter().for_each(|policy| world.apply(policy));
        Rehearsal {
            policies,
            nodes: BTreeMap::new(),
            past: HashMap::new(),
            world,
            clock,
            findings: Findings::default(),
        }
    }

    pub fn play(&mut self, stream: u64, at: Timestamp, entry: &Entry) {
        let wall = at.max(self.clock.get().wall);
        let now = Now { mono: wall.as_duration().unsigned_abs(), wall };
        self.clock.set(now);
        match (entry, self.nodes.get_mut(&stream)) {
            (Entry::Node(facts), _) => {
                let node = self.nodes.entry(stream).or_insert_with(|| {
                    let mut judge = Judge::default();
                    self.policies.iter().for_each(|policy| judge.apply(policy.clone(), now));
                    Node { facts: facts.clone(), judge, desk: Desk::new(false, facts.interval()), pods: HashSet::new() }
                });
                node.judge.apply(Change::Node(facts.labels.clone()), now);
            }
            (Entry::Pod(pod, then), Some(node)) => {
                node.pods.insert(pod.uid.clone());
                self.world.apply(&Change::Pod(pod.clone()));
                self.findings.pods_seen += u64::from(!self.past.contains_key(&pod.uid));
                let past = self.past.entry(pod.uid.clone()).or_default();
                if !past.reaped {
                    node.judge.apply(Change::Pod(pod.clone()), *then);
                }
                if !past.selected && node.judge.seat(&pod.uid).is_some_and(|seat| !seat.tracked.watches.is_empty()) {
                    past.selected = true;
                    self.findings.pods_selected += 1;
                }
            }
            (Entry::Gone(uid), Some(node)) => {
                node.pods.remove(uid);
                node.judge.apply(Change::PodGone(uid.clone()), now);
                self.world.apply(&Change::PodGone(uid.clone()));
                self.past.remove(uid);
            }
            (Entry::Samples(samples), Some(_)) => self.judge(stream, samples, now),
            // Its pods are not forgotten: one that was reaped stays so when the agent is heard again.
            (Entry::Closed, Some(_)) => {
                let pods = self.nodes.remove(&stream).into_iter().flat_map(|node| node.pods);
                pods.for_each(|uid| self.world.apply(&Change::PodGone(uid)));
            }
            (_, None) => {}
        }
    }

    fn judge(&mut self, stream: u64, samples: &[(Uid, Sample)], now: Now) {
        let Some(Node { facts, judge, desk, .. }) = self.nodes.get_mut(&stream) else { return };
        self.findings.from.get_or_insert(now.wall);
        self.findings.to = Some(now.wall);
        let (gap, mut suspects) = (nanos(max_gap(facts.interval())), Vec::new());
        for (uid, sample) in samples {
            if let Some(seat) = judge.seat(uid) {
                seat.tracked.observe(sample, gap);
                suspects.extend(seat.tracked.suspects());
            }
        }
        desk.review(&suspects, now);
        while let jobs = desk.due(now)
            && !jobs.is_empty()
        {
            self.world.apply(&Change::Node(judge.node.clone()));
            for job in jobs {
                desk.finish(
                    carry_out(&self.world, job, &|_| true).now_or_never().expect("memory answers at once"),
                    now,
                );
            }
        }
        for notice in desk.take_notices() {
            let past = self.past.entry(notice.suspect.pod.uid.clone()).or_default();
            let finding = finding(&notice, &facts.name, now.wall);
            match notice.news {
                News::Reaped { .. } => {
                    past.reaped = true;
                    judge.apply(Change::PodGone(finding.uid.clone()), now);
                    self.findings.reaps.push(finding);
                }
                News::Held(hold) if past.holds.insert((finding.policy.clone(), hold.reason.name())) => {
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

fn finding(notice: &Notice, node: &str, time: Timestamp) -> Finding {
    let (pod, policy) = (&notice.suspect.pod, &notice.suspect.policy);
    Finding {
        time,
        namespace: pod.namespace.clone(),
        pod: pod.name.clone(),
        uid: pod.uid.clone(),
        node: pod.node.clone().unwrap_or_else(|| node.into()),
        policy: policy.id.name.clone(),
        workload: notice.workload.as_ref().map(|workload| workload.title()),
        action: policy.spec.action.name(),
        evidence: notice.suspect.evidence.clone(),
        reason: None,
        detail: None,
    }
}
