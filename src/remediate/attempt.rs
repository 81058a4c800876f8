//! One attempt to reap a pod: look, claim the turn, confirm, act, and settle.
//!
//! The claim is written before the act and counts as a reap until it is settled or given back. So
//! a crash, a freeze or a lost reply can waste a turn, but never spend one twice.

use std::time::Duration;

use jiff::Timestamp;

use super::{Confirm, hot_replicas, workload_of};
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Workload};
use crate::model::policy::Policy;
use crate::model::units::SECOND;
use crate::remediate::budget::{CLAIM_LASTS, HourlyBudget, ReapRecord, ReplicaCount, WorkloadBudget};
use crate::remediate::cluster::{ApiError, Cluster, HotReplicas, REQUEST_TIMEOUT, Reply};
use crate::remediate::hot_replicas::Count;
use crate::remediate::local_guards::local_guards;
use crate::remediate::task::{Attempt, TaskResult};
use crate::remediate::versioned::{Versioned, hot_replicas_name, hourly_budget_name, workload_budget_name};
use crate::text::{digest, tag};

/// The request must leave this soon after the clock was read, to land within the turn. Two seconds
/// go to the shared clock's rounding and to the network.
const SEND_WITHIN: Duration = Duration::from_secs(CLAIM_LASTS.0 as u64 - REQUEST_TIMEOUT.as_secs() - 2);
/// Every workload of a policy shares its hourly ledger, so writers do collide.
const HOURLY_TRIES: usize = 8;

pub async fn take(cluster: &impl Cluster, attempt: &mut Attempt, confirm: Confirm<'_>) -> Result<TaskResult, Hold> {
    let workload = workload_of(cluster, attempt).await?;
    let began = cluster.clock();
    let book = Versioned::open(cluster, workload_budget_name(&workload, attempt.dry_run)).await?;
    let candidate = attempt.candidate.clone();
    let Candidate { pod, policy, .. } = &candidate;
    let onset = book.now() + Seconds(-(candidate.evidence.duration_seconds as i64));
    let mut run = Run { cluster, pod, policy, workload, dry_run: attempt.dry_run, began, book, census: None };

    // Only a dry run's pod outlives its reap. For a real one, `last` may be a claim that came to nothing.
    if attempt.dry_run && run.book.state.last.as_ref().is_some_and(|last| *last.uid == *pod.uid && last.at >= onset) {
        return Ok(TaskResult::Gone);
    }
    let mut turn = run.book.state.next(pod, policy, onset, run.book.now())?;
    if attempt.dry_run {
        // Enforcement would have had to wait for the real policies' turns too.
        let real: Versioned<WorkloadBudget> =
            Versioned::open(cluster, workload_budget_name(&run.workload, false)).await?;
        real.state.next(pod, policy, onset, real.now())?;
    }
    run.unpaused().await?;
    if policy.spec.budget.max_hot_percent.is_some() {
        let name = hot_replicas_name(&run.workload, policy);
        let found = cluster.census(&name).await?;
        if candidate.counts_as_hot() && (found.expires_soon || !found.markers.contains_key(&tag(&pod.uid))) {
            return hot_replicas::mark(cluster, attempt).await;
        }
        run.census = Some((name, found));
    }
    turn.ready = run.look(attempt).await?;
    let mut hourly: Versioned<HourlyBudget> =
        Versioned::open(cluster, hourly_budget_name(policy, attempt.dry_run)).await?;
    let now = hourly.now();
    hourly.state.charge(pod, &policy.spec.budget, turn.at, now)?;
    if attempt.preflight {
        match cluster.remove(pod, None, policy, true).await {
            Reply::Done(_) => {}
            reply => return Ok(outcome(reply, &turn)),
        }
    }

    let paced_by = run.book.state.before(pod).cloned();
    run.book.state = WorkloadBudget { last: paced_by, claim: Some(turn.clone()) };
    if !run.save().await? {
        return Err(Hold::new(Reason::Cooldown, "another replica of the same workload took the turn"));
    }
    attempt.preflight = true;
    let mut charged = false;
    let reply = run.act(&candidate, &mut turn, hourly, &mut charged, confirm).await;
    run.settle(&reply, &turn, charged).await;
    Ok(outcome(reply?, &turn))
}

fn outcome(reply: Reply, turn: &ReapRecord) -> TaskResult {
    match reply {
        Reply::Done(_) => TaskResult::Reaped { strikes: turn.strikes },
        Reply::Gone | Reply::Changed => TaskResult::Stale,
        Reply::Refused(hold) => TaskResult::Refused(hold),
        Reply::Failed(error) | Reply::Unknown(error) => TaskResult::Failed(error.into()),
    }
}

struct Run<'a, W> {
    cluster: &'a W,
    pod: &'a Pod,
    policy: &'a Policy,
    workload: Workload,
    dry_run: bool,
    began: Duration,
    book: Versioned<WorkloadBudget>,
    census: Option<(String, HotReplicas)>,
}

impl<W: Cluster> Run<'_, W> {
    async fn unpaused(&self) -> Result<(), Hold> {
        match self.cluster.paused().await? {
            true => Err(Hold::new(Reason::Paused, "all reaping in the cluster is paused")),
            false => Ok(()),
        }
    }

    async fn save(&mut self) -> Result<bool, ApiError> {
        let window = self.policy.timing(self.pod).window / SECOND;
        self.book.save(self.cluster, self.book.state.expires(Seconds(window as i64))).await
    }

    fn replicas_allow(&self, count: ReplicaCount, hot: u32) -> Result<u32, Hold> {
        self.book.state.replicas_allow(self.pod, self.policy, count, hot, self.book.now()).map(|()| count.ready)
    }

    /// Checks the replicas as cheaply as it can, and gives the number Ready. In a storm every node
    /// gets this far, and only the one that wins the turn should list the pods.
    async fn look(&self, attempt: &Attempt) -> Result<u32, Hold> {
        let marked = self.census.as_ref().map_or(0, |(_, census)| census.markers.len() as u32);
        // Now and then one of the held does list them, to clear the marks of pods that are gone.
        let lot = digest(&[&self.pod.uid]).wrapping_add(attempt.tries.into());
        let audit = marked > 1 && attempt.tries > 0 && lot.is_multiple_of(marked.into());
        match self.cluster.replica_count(&self.workload).await? {
            Some(count) if !attempt.preflight && !audit => self.replicas_allow(count, marked),
            _ => self.list_replicas().await,
        }
    }

    async fn list_replicas(&self) -> Result<u32, Hold> {
        let replicas = self.cluster.replicas(&self.workload).await?;
        let Count { hot, judged } = match &self.census {
            Some((name, found)) => {
                hot_replicas::count(self.cluster, name, found, &replicas, self.policy, self.book.now()).await?
            }
            None => Count::default(),
        };
        let ready = replicas.iter().filter(|replica| replica.ready).count() as u32;
        self.replicas_allow(ReplicaCount { replicas: judged, ready }, hot)
    }

    /// With the turn claimed. An error means that no request to remove the pod was sent.
    async fn act(
        &self,
        candidate: &Candidate,
        turn: &mut ReapRecord,
        mut hourly: Versioned<HourlyBudget>,
        charged: &mut bool,
        confirm: Confirm<'_>,
    ) -> Result<Reply, Hold> {
        let Run { cluster, pod, policy, dry_run, .. } = *self;
        turn.ready = self.list_replicas().await?;
        *charged = true;
        let mut tries = 1;
        while !hourly.save(cluster, hourly.state.expires()).await? {
            if tries == HOURLY_TRIES {
                return Ok(Reply::Changed);
            }
            tries += 1;
            hourly = Versioned::open(cluster, hourly_budget_name(policy, dry_run)).await?;
            let now = hourly.now();
            hourly.state.charge(pod, &policy.spec.budget, turn.at, now)?;
        }

        self.unpaused().await?;
        let node = if policy.spec.node_selector.is_some() { cluster.node().await? } else { None };
        let Some((fresh, version)) = cluster.pod(pod).await?.filter(|(fresh, _)| fresh.uid == pod.uid) else {
            return Ok(Reply::Gone);
        };
        let unchanged = cluster.policy(policy).await?.is_some_and(|now| *now == *policy)
            && policy.selects(&fresh, node.as_ref())
            && policy.timing(&fresh) == policy.timing(pod)
            && (&fresh.containers, fresh.limit, &fresh.owner, fresh.ready)
                == (&pod.containers, pod.limit, &pod.owner, pod.ready);
        if !unchanged {
            return Ok(Reply::Changed);
        }
        let elapsed = cluster.clock().saturating_sub(self.began);
        // Rounded up, as a grace period must not outlast its window.
        let now = Timestamp::from_second(self.book.now().0.saturating_add_unsigned(elapsed.as_secs() + 1));
        local_guards(&fresh, policy, now.map_err(|_| ApiError::new("the API server's clock is out of range"))?)?;
        if elapsed > SEND_WITHIN {
            return Err(ApiError::new(format!("the checks took {}s, too long to act on", elapsed.as_secs())).into());
        }
        if !confirm(candidate) {
            return Ok(Reply::Changed);
        }
        Ok(cluster.remove(pod, Some(&version), policy, dry_run).await)
    }

    /// Records the reap, or gives the turn back. If that fails the claim stands, which is safe.
    async fn settle(&mut self, reply: &Result<Reply, Hold>, turn: &ReapRecord, charged: bool) {
        match reply {
            Ok(Reply::Unknown(_)) => return,
            Ok(Reply::Done(at)) => self.book.state.last = Some(ReapRecord { at: *at + Seconds(1), ..turn.clone() }),
            // The refund comes first: while the claim stands, no later attempt can charge this pod.
            _ if charged => self.refund().await,
            _ => {}
        }
        self.book.state.claim = None;
        if let Err(error) = self.save().await {
            tracing::warn!(cause = error.message, "could not settle a turn; it lapses by itself");
        }
    }

    async fn refund(&self) {
        for _ in 0..HOURLY_TRIES {
            let Ok(mut hourly) =
                Versioned::<HourlyBudget>::open(self.cluster, hourly_budget_name(self.policy, self.dry_run)).await
            else {
                return;
            };
            let before = hourly.state.clone();
            hourly.state.refund(self.pod);
            if hourly.state == before || hourly.save(self.cluster, hourly.state.expires()).await != Ok(false) {
                return;
            }
        }
    }
}
