//! The simulation's cluster. Requests interleave and get lost, and it checks each removal as it is sent.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;

use crate::fixtures::{arrival, at};
use crate::model::change::Change;
use crate::model::hold::{Hold, Reason};
use crate::model::namespace::Namespace;
use crate::model::pod::{Annotation, Labels, Pod, Protection, Uid, Workload};
use crate::model::policy::Policy;
use crate::model::swap::Swap;
use crate::model::units::ServerTime;
use crate::remediate::Ending;
use crate::remediate::ReplicaCount;
use crate::remediate::budget::lease::{Mode, workload_budget_name};
use crate::remediate::in_memory::InMemoryCluster;
use crate::remediate::{
    ApiError, BudgetStore, Claim, ClusterReader, DeploymentCount, HotReplicas, PodActuator, PodChange, PodSwapper,
    REQUEST_TIMEOUT, Reply, Stored, Surroundings,
};

/// There are faults only for this long.
pub const TROUBLED: Duration = Duration::from_secs(75);

pub struct Removal {
    pub pod: Arc<Pod>,
    pub policy: String,
    pub lands: Duration,
    version: Option<String>,
    ends_swap: bool,
}

pub struct Network {
    pub memory: InMemoryCluster,
    time: Rc<Cell<Duration>>,
    pub seed: u64,
    rng: RefCell<Rng>,
    /// Faults in a hundred requests.
    pub faults: u8,
    /// In a hundred reads during a swap, the answers that make it stop, such as a policy that is gone.
    pub spoilers: u8,
    /// In a thousand moments, those at which someone gives a swapped or kept pod its labels and its owner back.
    pub put_backs: u16,
    /// When each swap started its replacement.
    pub swaps: RefCell<Vec<Duration>>,
    paused_since: Cell<Option<Duration>>,
    /// When each Lease was last written.
    written: RefCell<HashMap<String, Duration>>,
    versions: RefCell<HashMap<Uid, u32>>,
    /// Replacements as they will be once Ready, and when that is.
    starting: RefCell<Vec<(Pod, Duration)>>,
    sent: RefCell<Vec<Removal>>,
    pub removed: RefCell<Vec<Removal>>,
    /// How often the agents have met each kind of trouble.
    pub met: RefCell<BTreeMap<&'static str, u32>>,
}

/// Lets the scheduler run someone else.
async fn interleave() {
    let mut first = true;
    std::future::poll_fn(|_| if std::mem::take(&mut first) { Poll::Pending } else { Poll::Ready(()) }).await;
}

fn replacement(pod: &Pod) -> Uid {
    format!("after-{}", pod.uid).into()
}

impl Network {
    pub fn new(seed: u64, faults: u8) -> Network {
        let time = Rc::new(Cell::new(Duration::ZERO));
        let shared = time.clone();
        let memory = InMemoryCluster::new(move || at(shared.get()), false);
        let (paused_since, written, versions, starting, sent, removed, swaps, met) = Default::default();
        let rng = RefCell::new(Rng::with_seed(seed));
        Network {
            memory,
            time,
            seed,
            rng,
            faults,
            spoilers: 0,
            put_backs: 0,
            paused_since,
            written,
            versions,
            starting,
            sent,
            removed,
            swaps,
            met,
        }
    }

    fn unlucky(&self) -> bool {
        self.time.get() < TROUBLED && self.rng.borrow_mut().u8(..100) < self.faults
    }

    fn spoils_swap(&self) -> bool {
        let is_swapping = || self.memory.pods.borrow().values().any(|pod| pod.swap().is_some());
        self.spoilers > 0 && is_swapping() && self.rng.borrow_mut().u8(..100) < self.spoilers
    }

    fn meet(&self, trouble: &'static str, happened: bool) {
        *self.met.borrow_mut().entry(trouble).or_default() += u32::from(happened);
    }

    async fn request<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        interleave().await;
        self.maybe_put_back();
        if self.unlucky() {
            return Err(ApiError::new("the request was lost"));
        }
        let answer = work.await;
        self.maybe_put_back();
        interleave().await;
        if self.unlucky() { Err(ApiError::new("the reply was lost")) } else { answer }
    }

    fn version(&self, uid: &Uid) -> String {
        self.versions.borrow().get(uid).unwrap_or(&0).to_string()
    }

    /// Changes the pod's ignore annotation. Its agent's watch does not show that.
    fn set_ignored(&self, uid: &Uid, ignored: bool) {
        if let Some(pod) = self.memory.pods.borrow_mut().get_mut(uid) {
            Arc::make_mut(pod).ignore = Annotation::Set(ignored);
            *self.versions.borrow_mut().entry(uid.clone()).or_default() += 1;
        }
    }

    /// A person or a controller does so, and may leave the swap's annotation. The ReplicaSet then has one pod too many,
    /// and deletes the replacement, at once or later.
    fn maybe_put_back(&self) {
        if self.put_backs == 0 || self.time.get() >= TROUBLED || self.rng.borrow_mut().u16(..1000) >= self.put_backs {
            return;
        }
        let is_out = |pod: &&Arc<Pod>| pod.swap().is_some() && pod.owner != pod.before_swap().owner;
        let out = Vec::from_iter(self.memory.pods.borrow().values().filter(is_out).cloned());
        let Some(pod) = self.rng.borrow_mut().choice(out) else { return };
        let is_kept = pod.swap().is_some_and(|swap| swap.kept_until.is_some());
        self.meet(if is_kept { "a kept pod put back" } else { "a swapped pod put back" }, true);
        let [leaves_annotation, is_slow] = [(); 2].map(|()| self.rng.borrow_mut().bool());
        let swap = if leaves_annotation { pod.swap.clone() } else { Annotation::Absent };
        self.memory.apply(&arrival(Pod { swap, ..pod.before_swap() }));
        *self.versions.borrow_mut().entry(pod.uid.clone()).or_default() += 1;
        if !(leaves_annotation && is_slow) {
            self.delete_replacement(&pod);
        }
    }

    fn delete_replacement(&self, old: &Pod) {
        self.memory.apply(&Change::PodGone(replacement(old)));
        self.starting.borrow_mut().retain(|(pod, _)| pod.uid != replacement(old));
    }

    /// A swap may let a pod go only while it is out of its ReplicaSet, and its replacement is Ready.
    fn assert_replaced(&self, old: &Pod) {
        let is_replaced = self.memory.pods.borrow().get(&replacement(old)).is_some_and(|new| new.ready);
        assert!(is_replaced, "seed {}: {} went with no Ready replacement", self.seed, old.name);
        assert_ne!(old.owner, old.before_swap().owner, "seed {}: {} was back in its ReplicaSet", self.seed, old.name);
    }

    pub fn advance(&self, by: Duration) {
        self.maybe_put_back();
        let now = self.time.get() + by;
        if self.time.replace(now).as_secs() / 10 != now.as_secs() / 10 {
            // Every ten seconds, people undo their pauses and annotations.
            self.paused_since.set(None);
            let annotated: Vec<Uid> = self.versions.borrow().keys().cloned().collect();
            let is_ignored =
                |uid: &&Uid| self.memory.pods.borrow().get(*uid).is_some_and(|pod| pod.ignore == Annotation::Set(true));
            annotated.iter().filter(is_ignored).for_each(|uid| self.set_ignored(uid, false));
        }
        for (pod, _) in self.starting.borrow_mut().extract_if(.., |(_, ready)| *ready <= now) {
            self.memory.apply(&arrival(pod));
        }
        for removal in self.sent.borrow_mut().extract_if(.., |removal| removal.lands <= now) {
            if removal.version.as_ref().is_some_and(|version| *version != self.version(&removal.pod.uid)) {
                self.meet("a failed precondition", true);
                continue;
            }
            let Some(pod) = self.memory.pods.borrow_mut().remove(&removal.pod.uid) else { continue };
            assert_ne!(pod.ignore, Annotation::Set(true), "seed {}: an ignored pod was removed", self.seed);
            match removal.ends_swap || pod.swap().is_some() {
                true => self.assert_replaced(&pod),
                false => self.start_replacement(&pod),
            }
            self.removed.borrow_mut().push(removal);
        }
    }

    /// With no faults it is Ready at once, so that only the budgets hold the next reap back.
    fn start_replacement(&self, pod: &Pod) {
        let now = self.time.get();
        let slow = now < TROUBLED && self.faults > 0 && self.rng.borrow_mut().bool();
        let calm = Pod { uid: replacement(pod), ready: true, ..pod.clone() };
        self.memory.apply(&arrival(Pod { ready: !slow, ..calm.clone() }));
        self.starting.borrow_mut().extend(slow.then_some((calm, now + Duration::from_secs(40))));
    }

    /// What the API server and the ReplicaSet do with a patch.
    fn patch(&self, uid: &Uid, change: PodChange<'_>, version: Option<&str>) -> Reply {
        let Some(old) = self.memory.pods.borrow().get(uid).cloned() else { return Err(Ending::Stale) };
        if version.is_some_and(|version| version != self.version(uid)) {
            return Err(Ending::Stale);
        }
        let with = |swap: &Swap| Pod { swap: Annotation::Set(Box::new(swap.clone())), ..Pod::clone(&old) };
        let new = match change {
            PodChange::Detach(swap, deployment) => {
                self.start_replacement(&old);
                self.swaps.borrow_mut().push(self.time.get());
                Pod { owner: Some(deployment.clone()), labels: Labels::new(), ..with(swap) }
            }
            PodChange::Keep(swap, _) => {
                self.assert_replaced(&old);
                let (pod, policy) = (Arc::new(old.before_swap()), swap.policy.clone());
                let removal = Removal { pod, policy, lands: self.time.get(), version: None, ends_swap: true };
                self.removed.borrow_mut().push(removal);
                with(swap)
            }
            PodChange::Restore(_) => {
                self.meet("an undone swap", true);
                self.delete_replacement(&old);
                old.before_swap()
            }
        };
        self.memory.apply(&arrival(new));
        *self.versions.borrow_mut().entry(uid.clone()).or_default() += 1;
        Ok(at(self.time.get()).wall.into())
    }

    fn check(&self, claim: &Claim) {
        let (seed, turn) = (self.seed, claim.turn());
        let claimed =
            self.written.borrow()[&workload_budget_name(&turn.workload, Mode::of(&turn.candidate, turn.dry_run))];
        assert!(
            self.paused_since.get().is_none_or(|since| since > claimed || turn.replacement_wait.is_some()),
            "seed {seed}: it was paused before the claim"
        );
        assert!(
            self.time.get() + REQUEST_TIMEOUT <= (claim.record.at - at(Duration::ZERO).wall.into()).duration(),
            "seed {seed}: it could land after its claim"
        );
        let starting = self.starting.borrow().iter().any(|(pod, _)| turn.workload.includes(pod));
        assert!(!starting, "seed {seed}: the last replacement is not Ready");
    }
}

#[async_trait(?Send)]
impl ClusterReader for Network {
    fn clock(&self) -> Duration {
        self.time.get()
    }

    fn server_time(&self) -> Result<ServerTime, ApiError> {
        self.memory.server_time()
    }

    fn node_name(&self) -> &str {
        "node"
    }

    fn selects_several_namespaces(&self, policy: &Policy) -> bool {
        self.memory.selects_several_namespaces(policy)
    }

    async fn paused(&self) -> Result<bool, ApiError> {
        let paused = self.request(async { Ok(self.paused_since.get().is_some()) }).await?;
        self.meet("a pause", paused);
        // Just after a read is the worst time for a pause to begin.
        if self.unlucky() && self.paused_since.get().is_none() {
            self.paused_since.set(Some(self.time.get()));
        }
        Ok(paused)
    }

    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError> {
        let annotate = || self.unlucky().then(|| self.set_ignored(&pod.uid, true));
        annotate();
        // Something else gives the pod back to its ReplicaSet.
        let swap = self.memory.pods.borrow().get(&pod.uid).and_then(|pod| pod.swap().cloned());
        if let Some(swap) = swap.filter(|_| self.spoils_swap()) {
            let _ = self.patch(&pod.uid, PodChange::Restore(&swap), None);
        }
        let read = async { Ok(self.memory.pod(pod).await?.map(|(pod, _)| (pod.clone(), self.version(&pod.uid)))) };
        let answer = self.request(read).await;
        self.meet("a failed last read", answer.is_err());
        annotate();
        answer
    }

    async fn protections(&self, pod: &Pod) -> Result<Vec<Protection>, ApiError> {
        self.request(self.memory.protections(pod)).await
    }

    async fn report(&self, pod: &Pod, workload: &Workload) -> Result<crate::api::report::ReportStatus, ApiError> {
        self.request(self.memory.report(pod, workload)).await
    }

    /// The controller never notices that a replacement is not Ready.
    async fn replica_count(&self, workload: &Workload) -> Result<Option<ReplicaCount>, ApiError> {
        let pods = self.replicas(workload).await?;
        self.meet("a stale replica count", pods.iter().any(|pod| !pod.ready));
        Ok(Some(ReplicaCount { replicas: pods.len() as u32, ready: pods.len() as u32 }))
    }

    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError> {
        Ok(self.request(self.memory.policy(policy)).await?.filter(|_| !self.spoils_swap()))
    }

    async fn node(&self) -> Result<Option<Labels>, ApiError> {
        self.request(self.memory.node()).await
    }

    async fn namespace(&self, pod: &Pod, policy: &Policy) -> Result<Namespace, ApiError> {
        self.request(self.memory.namespace(pod, policy)).await
    }

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError> {
        self.request(self.memory.workload(pod)).await
    }

    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError> {
        self.request(self.memory.replicas(workload)).await
    }
}

#[async_trait(?Send)]
impl BudgetStore for Network {
    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError> {
        self.request(async {
            let version = self.memory.store(name, over, text, expires).await?;
            self.written.borrow_mut().extend(version.as_ref().map(|_| (name.into(), self.time.get())));
            Ok(version)
        })
        .await
    }

    async fn load(&self, name: &str) -> Result<Stored, ApiError> {
        self.request(self.memory.load(name)).await
    }

    async fn hot_replicas(&self, name: &str) -> Result<HotReplicas, ApiError> {
        self.request(self.memory.hot_replicas(name)).await
    }

    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError> {
        self.request(self.memory.set_markers(name, markers)).await
    }
}

#[async_trait(?Send)]
impl PodActuator for Network {
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply {
        if self.spoils_swap() {
            return Err(Ending::Refused(Hold::new(Reason::Denied, "refused")));
        }
        self.request(async { Ok(self.memory.try_removal(pod, policy).await) })
            .await
            .unwrap_or_else(|error| Err(Ending::Failed(error.into())))
    }

    async fn remove(&self, claim: &Claim, version: Option<&str>) -> Reply {
        self.check(claim);
        if self.unlucky() {
            return Err(Ending::Refused(Hold::new(Reason::DisruptionBudget, "refused")));
        }
        let (candidate, dry_run) = (&claim.turn().candidate, claim.turn().dry_run);
        let lands = self.time.get() + REQUEST_TIMEOUT.mul_f64(self.rng.borrow_mut().f64().powi(4));
        let (pod, policy) = (candidate.pod.clone(), candidate.policy.id.name.clone());
        self.sent.borrow_mut().extend((!dry_run).then_some(Removal {
            pod,
            policy,
            lands,
            version: version.map(String::from),
            ends_swap: claim.turn().replacement_wait.is_some(),
        }));
        if self.unlucky() {
            return Err(Ending::Unknown(ApiError::new("the reply was lost").into()));
        }
        while self.time.get() <= lands {
            interleave().await;
        }
        let removed = dry_run || !self.memory.pods.borrow().contains_key(&candidate.pod.uid);
        if removed { Ok(at(self.time.get()).wall.into()) } else { Err(Ending::Stale) }
    }
}

#[async_trait(?Send)]
impl PodSwapper for Network {
    async fn second_pod_obstacle(&self, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError> {
        self.request(self.memory.second_pod_obstacle(pod, workload)).await
    }

    async fn surroundings(&self, workload: &Workload) -> Result<Surroundings, ApiError> {
        self.request(self.memory.surroundings(workload)).await
    }

    async fn deployment(&self, workload: &Workload) -> Result<Option<DeploymentCount>, ApiError> {
        let count = self.replica_count(workload).await?.filter(|_| !self.spoils_swap());
        Ok(count.map(|count| DeploymentCount {
            wanted: count.replicas.max(1),
            available: count.ready,
            min_ready: Default::default(),
            full_quota: None,
        }))
    }

    async fn change(&self, pod: &Pod, change: PodChange<'_>, version: Option<&str>, dry_run: bool) -> Reply {
        if self.unlucky() {
            return Err(Ending::Unknown(ApiError::new("the request was lost").into()));
        }
        let reply = if dry_run {
            self.memory.change(pod, change, version, true).await
        } else {
            self.patch(&pod.uid, change, version)
        };
        interleave().await;
        if self.unlucky() { Err(Ending::Unknown(ApiError::new("the reply was lost").into())) } else { reply }
    }

    async fn evict_kept(&self, pod: &Pod, swap: &Swap, version: &str) -> Reply {
        assert!(swap.kept_until <= self.server_time().ok(), "seed {}: a kept pod went early", self.seed);
        let current = self.memory.pods.borrow().get(&pod.uid).cloned();
        if let Some(pod) = current.filter(|_| version == self.version(&pod.uid)) {
            self.assert_replaced(&pod);
            self.memory.apply(&Change::PodGone(pod.uid.clone()));
        }
        Err(Ending::Stale)
    }
}
