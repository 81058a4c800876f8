//! Carries out the queue's tasks. An attempt asks the guards, cheapest first, claims the turn, and starts a remedy.

use tracing::Instrument;

use super::budget::claim::Turn;
use super::budget::hot_replicas;
use super::budget::lease::{Versioned, hot_replicas_name, workload_budget_name};
use super::budget::workload::{ReapRecord, WorkloadBudget, not_overloaded};
use super::cluster::error::ApiError;
use super::cluster::store::{HotMarker, HotReplicas};
use super::guards::replicas::{Confirm, listed_replicas_allow, logged, not_paused, replicas_allow};
use super::remedies::actuator::{Cluster, PodChange, Reply};
use super::remedies::remedy::{Progress, Remedy};
use super::remedies::replace::checks::obstacle;
use super::remedies::replace::resume::resume;
use super::remedies::replace::steps::draft;
use super::task::{Attempt, Finished, Mode, Task, TaskResult};
use crate::api::spec::Action;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::model::units::ServerTime;
use crate::text::{digest, tag};

pub async fn run_task(cluster: &impl Cluster, task: Task, confirm: Confirm<'_>) -> Finished {
    match task {
        Task::Reap(mut attempt) => {
            let span = attempt.span();
            let result = reap(cluster, &mut attempt, confirm).instrument(span).await;
            Finished::Attempt(attempt, result.unwrap_or_else(TaskResult::Held))
        }
        Task::Advance(attempt, remedy) => {
            let progress = remedy.advance(cluster, confirm).instrument(attempt.span()).await;
            Finished::Attempt(attempt, progress.into())
        }
        Task::Mark(mut attempt) => {
            let marker = mark(cluster, &mut attempt).await;
            Finished::Mark(attempt, marker)
        }
        Task::Resume(pod, dry_run) => {
            let span = tracing::info_span!("swap", namespace = pod.namespace, pod = pod.name);
            Finished::Resume(pod.uid.clone(), resume(cluster, &pod, dry_run).instrument(span).await)
        }
        Task::Unmark(marker) => {
            let result = cluster.set_markers(&marker.lease, [(marker.tag.clone(), None)].into()).await;
            Finished::Unmark(marker, result.map_err(Hold::from))
        }
    }
}

async fn workload(cluster: &impl Cluster, attempt: &mut Attempt) -> Result<Workload, ApiError> {
    if let Some(workload) = &attempt.workload {
        return Ok(workload.clone());
    }
    let workload = cluster.workload(&attempt.candidate.pod).await?;
    Ok(attempt.workload.insert(workload).clone())
}

async fn mark(cluster: &impl Cluster, attempt: &mut Attempt) -> Result<HotMarker, Hold> {
    let workload = workload(cluster, attempt).await?;
    Ok(hot_replicas::mark(cluster, &attempt.candidate, &workload).await?)
}

async fn reap(cluster: &impl Cluster, attempt: &mut Attempt, confirm: Confirm<'_>) -> Result<TaskResult, Hold> {
    let workload = workload(cluster, attempt).await?;
    let marked = markers_show_no_overload(cluster, attempt, &workload).await?;
    let mut turn = Turn::read(cluster, attempt.candidate.clone(), workload, attempt.dry_run).await?;
    let Candidate { pod, policy, evidence, .. } = &turn.candidate;
    let hot_since = turn.budget.now() + Seconds(-(evidence.duration_seconds as i64));

    // Only a dry run's pod outlives its reap. For a real one, `last` may be a claim that came to nothing.
    let reported = |last: &ReapRecord| *last.uid == *pod.uid && last.at >= hot_since;
    if turn.dry_run && turn.budget.state.last.as_ref().is_some_and(reported) {
        return Ok(TaskResult::AlreadyReported);
    }
    let mut record = logged("cooldown", cooldown_allows(cluster, &turn, hot_since).await)?;
    not_paused(cluster).await?;
    if policy.spec.action == Action::Replace {
        turn.obstacle = obstacle(cluster, pod, &turn.workload).await?;
    }
    if let Some(undone) = turn.budget.state.undone_swap.as_ref().filter(|_| turn.swaps()) {
        logged("undone swap", undone.allows(policy, turn.budget.now()))?;
    }
    record.swap_began = (turn.swaps() && !turn.dry_run).then_some(turn.budget.now());
    let marked = match marked {
        None if policy.spec.budget.max_hot_percent.is_some() => {
            Some(cluster.hot_replicas(&hot_replicas_name(&turn.workload, policy)).await?)
        }
        marked => marked,
    };
    if marked.as_ref().is_some_and(|marked| lacks_marker(&turn.candidate, marked)) {
        return mark(cluster, attempt).await.map(TaskResult::Marked);
    }
    let counted = replicas_seem_to_allow(cluster, &turn, marked.as_ref(), attempt).await?;
    let hourly = logged("hourly budget", turn.hourly_budget(cluster, &record).await)?;
    // A swap that could not end should not begin.
    if attempt.preflight || turn.swaps() {
        match preflight(cluster, &turn).await {
            Reply::Done(_) => {}
            reply => return Ok(Progress::Stopped(Ok(reply)).into()),
        }
    }
    record.ready = match counted {
        Some(ready) => ready,
        None => listed_replicas_allow(cluster, &turn, marked.as_ref()).await?,
    };

    let mut claim = logged("claim", turn.claim(cluster, record).await)?;
    attempt.preflight = true;
    let charged = async {
        claim.record.ready = listed_replicas_allow(cluster, claim.turn(), marked.as_ref()).await?;
        claim.charge(cluster, hourly).await
    };
    match charged.await {
        Ok(()) => Ok(Remedy::new(claim).advance(cluster, confirm).await.into()),
        Err(hold) => {
            claim.give_back(cluster).await;
            Err(hold)
        }
    }
}

/// Sends the remedy's requests as dry runs.
async fn preflight(cluster: &impl Cluster, turn: &Turn) -> Reply {
    let Candidate { pod, policy, .. } = &turn.candidate;
    match cluster.try_removal(pod, policy).await {
        // A disruption budget is only asked once the replacement is Ready.
        Reply::Done(_) | Reply::Refused(Hold { reason: Reason::DisruptionBudget, .. }) if turn.swaps() => {
            cluster.change(pod, PodChange::Detach(&draft(&turn.candidate), &turn.workload.top), None, true).await
        }
        reply => reply,
    }
}

/// Gives the record of the reap that is about to be claimed.
async fn cooldown_allows(cluster: &impl Cluster, turn: &Turn, hot_since: ServerTime) -> Result<ReapRecord, Hold> {
    let record = turn.budget.state.next(&turn.candidate, hot_since, turn.budget.now())?;
    if turn.dry_run {
        // Had it been enforced, it would have had to wait for the real policies' reaps too.
        let real =
            Versioned::<WorkloadBudget>::open(cluster, workload_budget_name(&turn.workload, Mode::Enforced)).await?;
        real.state.next(&turn.candidate, hot_since, real.now())?;
    }
    Ok(record)
}

fn lacks_marker(candidate: &Candidate, marked: &HotReplicas) -> bool {
    candidate.counts_as_hot() && (marked.expires_soon || !marked.markers.contains_key(&tag(&candidate.pod.uid)))
}

/// When every replica of a large workload turns hot, every node gets here at once. So its first attempt goes by the
/// number of replicas that came with the workload, and reads nothing but the markers. It can only hold the pod.
async fn markers_show_no_overload(
    cluster: &impl Cluster,
    attempt: &Attempt,
    workload: &Workload,
) -> Result<Option<HotReplicas>, Hold> {
    let policy = &attempt.candidate.policy;
    let applies = attempt.tries == 0 && policy.spec.budget.max_hot_percent.is_some();
    let Some(replicas) = workload.many_replicas().filter(|_| applies) else { return Ok(None) };
    let marked = cluster.hot_replicas(&hot_replicas_name(workload, policy)).await?;
    if !lacks_marker(&attempt.candidate, &marked) {
        logged("replicas", not_overloaded(policy, marked.markers.len() as u32, replicas))?;
    }
    Ok(Some(marked))
}

/// Checks the replicas by their controller's count where it can, and gives the number that must be Ready again.
/// `None` means that the pods must be listed, which is left until every cheaper guard has agreed.
async fn replicas_seem_to_allow(
    cluster: &impl Cluster,
    turn: &Turn,
    marked: Option<&HotReplicas>,
    attempt: &Attempt,
) -> Result<Option<u32>, Hold> {
    let hot = marked.map_or(0, |marked| marked.markers.len() as u32);
    // In each round of retries about one of the held replicas does list them, to clear the markers of deleted pods.
    let number = digest(&[&turn.candidate.pod.uid]).wrapping_add(attempt.tries.into());
    let clears_markers = hot > 1 && attempt.tries > 0 && number.is_multiple_of(hot.into());
    if attempt.preflight {
        return Ok(None);
    }
    match cluster.replica_count(&turn.workload).await? {
        Some(count) if !clears_markers => replicas_allow(turn, count, hot).map(Some),
        Some(_) => listed_replicas_allow(cluster, turn, marked).await.map(Some),
        None => Ok(None),
    }
}

impl From<Progress> for TaskResult {
    fn from(progress: Progress) -> TaskResult {
        match progress {
            Progress::Wait(remedy, wait) => TaskResult::InProgress(remedy, wait),
            Progress::Reaped { replacements, summary } => TaskResult::Reaped { replacements, summary },
            Progress::Undone { cause, hold } => TaskResult::SwapUndone { cause, hold },
            Progress::Stopped(Err(hold)) => TaskResult::Held(hold),
            Progress::Stopped(Ok(Reply::Refused(hold) | Reply::TakenOver(hold))) => TaskResult::Refused(hold),
            Progress::Stopped(Ok(Reply::Failed(error) | Reply::Unknown(error))) => TaskResult::Failed(error.into()),
            Progress::Stopped(Ok(Reply::Done(_) | Reply::Gone | Reply::Changed)) => TaskResult::Stale,
        }
    }
}
