//! Many agents run the real desk and the real steps of an action, interleaved at every request,
//! with lost requests, lost replies, crashes and freezes. The budgets must hold in every run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::api::evidence::Evidence;
use crate::fixtures::{at, named_policy, replica};
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Labels, Pod, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::budget::ReplicaCount;
use crate::remediate::in_memory::InMemoryCluster;
use crate::remediate::queue::RemediationQueue;
use crate::remediate::task::Finished;
use crate::remediate::{
    ApiError, BudgetStore, Claim, ClusterReader, HotReplicas, PodActuator, REQUEST_TIMEOUT, Reply, Stored, run_task,
};

const COOLDOWN: u64 = 30;
const PER_HOUR: usize = 3;
/// There are faults only for this long.
const TROUBLED: Duration = Duration::from_secs(2 * COOLDOWN + 15);

struct Removal {
    pod: Pod,
    policy: String,
    lands: Duration,
}

struct Network {
    memory: InMemoryCluster,
    time: Rc<Cell<Duration>>,
    rng: RefCell<Rng>,
    /// Faults in a hundred requests.
    faults: u8,
    sent: RefCell<Vec<Removal>>,
    removed: RefCell<Vec<Removal>>,
}

/// Lets the scheduler run someone else.
async fn interleave() {
    let mut first = true;
    std::future::poll_fn(|_| if std::mem::take(&mut first) { Poll::Pending } else { Poll::Ready(()) }).await;
}

impl Network {
    fn unlucky(&self) -> bool {
        self.time.get() < TROUBLED && self.rng.borrow_mut().u8(..100) < self.faults
    }

    async fn request<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        interleave().await;
        if self.unlucky() {
            return Err(ApiError::new("the request was lost"));
        }
        let answer = work.await;
        interleave().await;
        if self.unlucky() { Err(ApiError::new("the reply was lost")) } else { answer }
    }

    fn advance(&self, by: Duration) {
        self.time.update(|time| time + by);
        for removal in self.sent.borrow_mut().extract_if(.., |removal| removal.lands <= self.time.get()) {
            if self.memory.pods.borrow_mut().remove(&removal.pod.uid).is_some() {
                // A calm replacement, Ready at once, so that only the ledgers hold the next reap back.
                let calm = Pod { uid: format!("after-{}", removal.pod.uid).into(), ..removal.pod.clone() };
                self.memory.apply(&Change::Pod(Arc::new(calm)));
                self.removed.borrow_mut().push(removal);
            }
        }
    }
}

macro_rules! through_the_network {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*) => {$(
        async fn $name(&self, $($argument: $kind),*) -> Result<$answer, ApiError> {
            self.request(self.memory.$name($($argument),*)).await
        }
    )*};
}

impl ClusterReader for Network {
    fn clock(&self) -> Duration {
        self.time.get()
    }

    fn node_name(&self) -> &str {
        "node"
    }

    through_the_network! {
            paused() -> bool;
            pod(pod: &Pod) -> Option<(Arc<Pod>, String)>;
            policy(policy: &Policy) -> Option<Arc<Policy>>;
            node() -> Option<Labels>;
            workload(pod: &Pod) -> Workload;
            replica_count(workload: &Workload) -> Option<ReplicaCount>;
            replicas(workload: &Workload) -> Vec<Arc<Pod>>;
    }
}

impl BudgetStore for Network {
    through_the_network! {
        load(name: &str) -> Stored;
        store(name: &str, over: &Stored, text: String, expires: ServerTime) -> Option<String>;
        hot_replicas(name: &str) -> HotReplicas;
        set_markers(name: &str, markers: BTreeMap<String, Option<String>>) -> ();
    }
}

impl PodActuator for Network {
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply {
        self.memory.try_removal(pod, policy).await
    }

    async fn remove(&self, claim: &Claim, _: Option<&str>) -> Reply {
        let (Candidate { pod, policy, .. }, dry_run) = (&claim.turn().candidate, claim.turn().dry_run);
        if self.unlucky() {
            return Reply::Refused(Hold::new(Reason::DisruptionBudget, "refused"));
        }
        let lands = self.time.get() + REQUEST_TIMEOUT.mul_f64(self.rng.borrow_mut().f64().powi(4));
        if !dry_run {
            self.sent.borrow_mut().push(Removal { pod: Pod::clone(pod), policy: policy.id.name.clone(), lands });
        }
        if self.unlucky() {
            return Reply::Unknown(ApiError::new("the reply was lost"));
        }
        while self.time.get() < lands {
            interleave().await;
        }
        Reply::Done(at(self.time.get()).wall.into())
    }
}

struct Agent<'a> {
    pod: Arc<Pod>,
    queue: RemediationQueue,
    tasks: Vec<Pin<Box<dyn Future<Output = Finished> + 'a>>>,
    frozen_until: Duration,
}

fn run(seed: u64, faults: u8, workloads: &[(&str, u32)], policies: &[Arc<Policy>]) -> Vec<Removal> {
    run_for(TROUBLED, seed, faults, workloads, policies)
}

/// Every pod is hot from the start, one to a node, and all of `policies` select it.
fn run_for(
    length: Duration,
    seed: u64,
    faults: u8,
    workloads: &[(&str, u32)],
    policies: &[Arc<Policy>],
) -> Vec<Removal> {
    let time = Rc::new(Cell::new(Duration::ZERO));
    let shared = time.clone();
    let memory = InMemoryCluster::new(move || at(shared.get()), false);
    let (sent, removed) = Default::default();
    let cluster = Network { memory, time, rng: RefCell::new(Rng::with_seed(seed)), faults, sent, removed };
    policies.iter().for_each(|policy| cluster.memory.apply(&Change::Policy(policy.id.clone(), Ok(policy.clone()))));
    let start = |pod: Arc<Pod>| Agent {
        pod,
        queue: RemediationQueue::new(false, Duration::from_secs(1)),
        tasks: Vec::new(),
        frozen_until: Duration::ZERO,
    };
    let pods = workloads.iter().flat_map(|(name, count)| (0..*count).map(|index| Arc::new(replica(name, index))));
    let mut agents: Vec<Agent> = pods.map(start).collect();
    agents.iter().for_each(|agent| cluster.memory.apply(&Change::Pod(agent.pod.clone())));

    let mut rng = Rng::with_seed(!seed);
    while cluster.clock() < length {
        let busy = agents.iter().any(|agent| !agent.tasks.is_empty() && agent.frozen_until <= cluster.clock());
        cluster.advance(Duration::from_millis(rng.u64(..if busy { 20 } else { 600 })));
        let (now, chosen) = (at(cluster.clock()), rng.usize(..agents.len()));
        let agent = &mut agents[chosen];
        match rng.u16(..1000) {
            _ if now.mono < agent.frozen_until => continue,
            _ if now.mono >= TROUBLED => {}
            luck if luck < faults.into() => *agent = start(agent.pod.clone()),
            luck if luck < u16::from(faults) * 2 => {
                agent.frozen_until = now.mono + Duration::from_secs(rng.u64(..70));
                continue;
            }
            _ => {}
        }
        if agent.tasks.is_empty() {
            let evidence = Evidence { duration_seconds: 60 + now.mono.as_secs(), ..Evidence::default() };
            let candidate = |policy: &Arc<Policy>| Candidate {
                pod: agent.pod.clone(),
                policy: policy.clone(),
                violating: true,
                evidence: evidence.clone(),
            };
            let alive = cluster.memory.pods.borrow().contains_key(&agent.pod.uid);
            let candidates: Vec<_> = policies.iter().filter(|_| alive).map(candidate).collect();
            for task in agent.queue.step(&candidates, now).tasks {
                agent.tasks.push(Box::pin(run_task(&cluster, task, &|_| true)));
            }
        }
        agent.tasks.retain_mut(|task| match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => true,
            Poll::Ready(finished) => {
                agent.queue.finish(finished, now);
                false
            }
        });
    }
    cluster.advance(REQUEST_TIMEOUT);
    cluster.removed.take()
}

#[test]
fn no_interleaving_or_fault_exceeds_a_budget() {
    let budget = json!({"budget": {"cooldownSeconds": COOLDOWN, "maxPerHour": PER_HOUR}});
    let policies = [named_policy("a", budget.clone()), named_policy("b", budget)];
    let (mut total, mut exhausted) = (0, 0);
    for seed in 0..2000 {
        let policies = &policies[..1 + usize::from(seed % 5 == 0)];
        let removed = run(seed, [0, 1, 3, 8][seed as usize % 4], &[("web", 4), ("api", 2), ("db", 1)], policies);
        for (index, one) in removed.iter().enumerate() {
            for other in removed[..index].iter().filter(|other| other.pod.owner == one.pod.owner) {
                assert!(one.lands.abs_diff(other.lands).as_secs() >= COOLDOWN, "seed {seed}: two in one cooldown");
            }
        }
        for policy in policies {
            let spent = removed.iter().filter(|removal| removal.policy == policy.id.name).count();
            assert!(spent <= PER_HOUR, "seed {seed}: {spent} in an hour");
            exhausted += usize::from(spent == PER_HOUR);
        }
        assert!(seed % 4 != 0 || removed.len() >= PER_HOUR, "seed {seed}: with no fault, the budget is used");
        total += removed.len();
    }
    assert!(total > 3000 && exhausted > 600, "{total} reaps, {exhausted} budgets spent: too few to show anything");
}

#[test]
fn every_runaway_goes_once_the_faults_end() {
    let policy = [named_policy("a", json!({"budget": {"cooldownSeconds": 1}}))];
    for seed in 0..500 {
        assert_eq!(run_for(TROUBLED * 3, seed, 4, &[("web", 4)], &policy).len(), 4, "seed {seed}");
    }
}

#[test]
fn an_overloaded_workload_loses_no_pod_and_a_lone_runaway_goes() {
    let policy = [named_policy("a", json!({"budget": {"maxHotPercent": 50}}))];
    for seed in 0..100 {
        let removed = run(seed, 0, &[("web", 6), ("db", 1)], &policy);
        assert_eq!(removed.iter().map(|removal| &*removal.pod.uid).collect::<Vec<_>>(), ["uid-db-0"], "seed {seed}");
    }
}

#[test]
fn a_dry_run_removes_nothing_and_blocks_no_real_policy() {
    let dry = named_policy("dry", json!({"dryRun": true, "budget": {"cooldownSeconds": 3600}}));
    let policies = [dry, named_policy("real", json!({"budget": {"cooldownSeconds": COOLDOWN}}))];
    for seed in 0..100 {
        assert!(run(seed, 3, &[("web", 3)], &policies[..1]).is_empty());
        assert!(run(seed, 0, &[("web", 3)], &policies).len() >= 2, "seed {seed}");
    }
}
