//! Builders for tests.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::api::evidence::Evidence;
use crate::detect::detector::Detector;
use crate::detect::tracker::PodTracker;
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::namespace::Namespace;
use crate::model::pod::{Container, Owner, Pod};
use crate::model::policy::{Policy, PolicyId};
use crate::model::reading::{CgroupReading, Counters, Quota, Sample};
use crate::model::units::{Cpu, MonoNanos, Now, SECOND};

pub const EPOCH: i64 = 1_800_000_000;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn at(mono: Duration) -> Now {
    Now { mono, wall: Timestamp::from_second(EPOCH).unwrap() + mono }
}

/// Selects every pod of `shop`, unless `spec` says otherwise.
pub fn policy(spec: Value) -> Arc<Policy> {
    named_policy("hot", spec)
}

pub fn named_policy(name: &str, mut spec: Value) -> Arc<Policy> {
    spec.as_object_mut().unwrap().entry("podSelector").or_insert(json!({}));
    let id = PolicyId { namespace: "shop".into(), name: name.into() };
    Policy::new(id, name.into(), serde_json::from_value(spec).unwrap()).unwrap()
}

/// 0 is none.
pub fn container(name: &str, limit: u64, request: u64) -> Container {
    let [limit, request] = [limit, request].map(|millis| (millis > 0).then(|| Cpu::millis(millis)));
    Container { name: name.into(), running: true, id: Some(name.into()), limit, request, ..Container::default() }
}

/// A Ready pod of a Deployment, limited to 100m.
pub fn replica(workload: &str, index: u32) -> Pod {
    Pod {
        uid: format!("uid-{workload}-{index}").into(),
        namespace: "shop".into(),
        name: format!("{workload}-5d8f-{index}"),
        labels: [("pod-template-hash".into(), "5d8f".into())].into(),
        created: Timestamp::from_second(EPOCH - 1000).ok(),
        owner: Some(Owner { kind: "ReplicaSet".into(), name: format!("{workload}-5d8f"), ..Owner::default() }),
        containers: vec![container("app", 100, 0)],
        ready: true,
        ..Pod::default()
    }
}

/// The pod appears or changes, in a namespace whose labels are not known.
pub fn arrival(pod: impl Into<Arc<Pod>>) -> Change {
    Change::Pod(pod.into(), Namespace::default())
}

pub fn candidate(pod: Pod, policy: &Arc<Policy>) -> Candidate {
    Candidate {
        pod: Arc::new(pod),
        policy: policy.clone(),
        violating: true,
        ending: None,
        is_also_enforced: false,
        evidence: Evidence::default(),
    }
}

pub fn quota(millis: u64) -> Quota {
    Quota { micros: millis * 100, period_micros: NonZeroU32::new(100_000).unwrap() }
}

/// One pod under one policy, on a kernel that enforces its limits.
pub struct Harness {
    pub detector: Detector<()>,
    pub sample: Sample,
}

impl Harness {
    pub fn new(containers: Vec<Container>, spec: Value) -> Harness {
        let reading = |container: &Container| {
            let quota = container.limit.map(|limit| quota(limit.0 / 1000));
            CgroupReading::Read(Counters { used_nanos: 1, quota, ..Counters::default() })
        };
        let readings = [CgroupReading::Absent].into_iter().chain(containers.iter().map(reading)).collect();
        let mut harness = Harness { detector: Detector::default(), sample: Sample { at: MonoNanos(SECOND), readings } };
        harness.set_policy(spec);
        harness.apply(arrival(Pod { containers, ..replica("web", 1) }));
        harness.observe();
        harness
    }

    pub fn apply(&mut self, change: Change) {
        self.detector.apply(change, at(Duration::from_nanos(self.sample.at.0)));
        self.detector.select();
    }

    pub fn set_policy(&mut self, spec: Value) {
        let policy = policy(spec);
        self.apply(Change::Policy(policy.id.clone(), Ok(policy)));
    }

    pub fn edit_pod(&mut self, edit: impl FnOnce(&mut Pod)) {
        let mut pod = Pod::clone(&self.tracker().pod);
        edit(&mut pod);
        self.apply(arrival(pod));
    }

    pub fn tracker(&self) -> &PodTracker {
        &self.detector.entries[0].tracker
    }

    pub fn reading(&mut self, position: usize) -> &mut Counters {
        let CgroupReading::Read(reading) = &mut self.sample.readings[position] else {
            panic!("position {position} has no reading")
        };
        reading
    }

    /// Whether it violates.
    pub fn observe(&mut self) -> bool {
        self.detector.entries[0].tracker.observe(&self.sample, 3 * SECOND);
        self.tracker().candidates().any(|candidate| candidate.violating)
    }

    /// A second in which the containers use these millicores. One at its quota is throttled.
    pub fn second(&mut self, millis: &[u64]) -> bool {
        self.advance(millis);
        self.observe()
    }

    /// The same with no sample at its end.
    pub fn advance(&mut self, millis: &[u64]) {
        self.sample.at += SECOND;
        for (cgroup, millis) in self.sample.readings[1..].iter_mut().zip(millis) {
            if let CgroupReading::Read(reading) = cgroup {
                reading.used_nanos += millis * 1_000_000;
                reading.periods += 10;
                reading.throttled_periods +=
                    10 * u64::from(reading.quota.is_some_and(|quota| quota.micros <= millis * 100));
            }
        }
    }

    /// The seconds of this load until it violates, if that is within five minutes.
    pub fn lasts(&mut self, millis: &[u64]) -> Option<u32> {
        (1..=300).find(|_| self.second(millis))
    }
}
