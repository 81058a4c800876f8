//! The steps of a swap. Each begins by reading the old pod, since a request whose answer was lost may have changed it.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use async_trait::async_trait;

use super::checks::{Replacement, obstacle, reason_to_undo, replacement, version_if_unchanged};
use super::keep::instructions;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, TEMPLATE_HASH};
use crate::model::policy::Policy;
use crate::model::swap::Swap;
use crate::model::units::ServerTime;
use crate::remediate::budget::claim::{Claim, Turn};
use crate::remediate::budget::workload::CLAIM_LASTS;
use crate::remediate::cluster::error::{ApiError, LANDS_WITHIN};
use crate::remediate::ending::Ending;
use crate::remediate::guards::last_check::{Confirm, last_check};
use crate::remediate::guards::log::logged;
use crate::remediate::guards::protection::protection_hold;
use crate::remediate::guards::replicas::not_last_ready;
use crate::remediate::remedies::actuator::{Cluster, PodChange, Reply};
use crate::remediate::remedies::remedy::{Remedy, StepOutcome};
use crate::remediate::remedies::removal::Removal;
use crate::text::truncate;

const POLL: Duration = Duration::from_secs(2);
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// While the Deployment has too few available replicas, its pods and its annotations are read once in this many polls.
const LIST_EVERY: u32 = 5;
const STARTED_FIRST: &str = "Its replacement was Ready first.";

/// The old pod as it was just read, with its resource version and its swap.
type Found<'a> = (&'a Pod, &'a str, &'a Swap);

#[derive(Clone, Debug, Default)]
enum Phase {
    #[default]
    Start,
    /// The pod has left its ReplicaSet.
    Waiting,
    /// The pod is to go back to its ReplicaSet, for this reason.
    Undoing(Hold),
}

#[derive(Debug, Default)]
pub struct Swapping {
    phase: Phase,
    /// Until then, on this agent's clock, a request with no answer may still land. Nothing is undone before.
    in_flight_until: Duration,
    /// Whether this agent has asked for the pod's eviction, as opposed to a drain or a person.
    evicting: bool,
    /// The latest refusal or failure that keeps the swap from ending.
    obstacle: Option<Hold>,
    /// Why the API server refused to let the pod be kept.
    keep_refused: Option<String>,
    /// How often it has looked for the replacement.
    looks: u32,
    /// For the evidence.
    summary: Option<String>,
}

/// The remedy of `action: Replace` for this pod.
pub async fn swap_or_evict(cluster: &dyn Cluster, turn: &Turn) -> Result<Box<dyn Remedy>, Hold> {
    if let Some(why) = obstacle(cluster, &turn.candidate.pod, &turn.workload).await? {
        return Ok(Box::new(Removal::new(Some(evicted_instead(&why)))));
    }
    if let Some(undone) = &turn.budget.state.undone_swap {
        logged("undone swap", undone.allows(&turn.candidate.policy, turn.budget.now()))?;
    }
    Ok(Box::new(Swapping::default()))
}

/// The state to store on the pod, with its deadline and its count left to fill in.
fn draft(Candidate { pod, policy, evidence, .. }: &Candidate) -> Swap {
    let replica_set = pod.owner.clone().unwrap_or_default();
    Swap {
        pod_uid: pod.uid.to_string(),
        policy: policy.id.name.clone(),
        policy_uid: policy.uid.to_string(),
        replica_set: replica_set.name,
        replica_set_uid: replica_set.uid,
        template_hash: pod.labels.get(TEMPLATE_HASH).cloned().unwrap_or_default(),
        grace_seconds: policy.spec.grace_period_seconds,
        evidence: evidence.clone(),
        ..Swap::default()
    }
}

/// For the evidence.
fn evicted_instead(why: &str) -> String {
    format!("No replacement could be started first, as {why}.")
}

pub fn lost_turn() -> Hold {
    Hold::new(Reason::SwapUndone, "its claim in the workload's Lease was lost")
}

#[async_trait(?Send)]
impl Remedy for Swapping {
    fn replacement_wait(&self, policy: &Policy) -> Option<Seconds> {
        Some(policy.replace_timeout())
    }

    async fn preflight(&self, cluster: &dyn Cluster, Turn { candidate, workload, .. }: &Turn) -> Result<(), Ending> {
        match cluster.try_removal(&candidate.pod, &candidate.policy).await {
            // A disruption budget is only asked once the replacement is Ready.
            Ok(_) | Err(Ending::Refused(Hold { reason: Reason::DisruptionBudget, .. })) => {}
            Err(ending) => return Err(ending),
        }
        cluster.change(&candidate.pod, PodChange::Detach(&draft(candidate), &workload.top), None, true).await.map(drop)
    }

    async fn step(&mut self, cluster: &dyn Cluster, claim: &mut Claim, confirm: Confirm<'_>) -> StepOutcome {
        if let Phase::Start = self.phase {
            return self.start(cluster, claim, confirm).await.unwrap_or_else(Break);
        }
        // The pod must not be left as it is, so no failure ends the swap.
        self.follow(cluster, claim).await.unwrap_or_else(|error| {
            tracing::debug!(cause = error.to_string(), "a step of the swap failed, and is tried again");
            Continue(error.asked_wait().unwrap_or_default().max(POLL))
        })
    }

    fn hold(&self) -> Option<Hold> {
        Some(match (&self.phase, &self.obstacle) {
            (_, Some(obstacle)) => obstacle.clone(),
            (Phase::Undoing(_), _) => Hold::new(Reason::Replacing, "the swap is being undone")
                .with_advice("Nothing to do: it goes back to its ReplicaSet."),
            _ => Hold::new(Reason::Replacing, "its replacement has been started, and is not Ready yet"),
        })
    }
}

impl Swapping {
    /// For a swap that an earlier run of the agent began. That run's last request may still be on its way.
    pub fn resumed(now: Duration) -> Swapping {
        Swapping { phase: Phase::Waiting, in_flight_until: now + LANDS_WITHIN, ..Swapping::default() }
    }

    fn reaped(&mut self, at: ServerTime) -> StepOutcome {
        Break(Ending::Reaped { at, summary: self.summary.take() })
    }

    async fn start(
        &mut self,
        cluster: &dyn Cluster,
        claim: &Claim,
        confirm: Confirm<'_>,
    ) -> Result<StepOutcome, Ending> {
        let turn = claim.turn();
        let Candidate { pod, policy, .. } = &turn.candidate;
        let replicas = cluster.replicas(&turn.workload).await?;
        let others_ready = replicas.iter().filter(|other| other.ready && other.uid != pod.uid).count();
        let version = last_check(cluster, claim, confirm).await?;
        let swap = Swap {
            ready_needed: others_ready as u32 + 1,
            newest_replica: replicas.iter().filter_map(|replica| replica.created).max(),
            deadline: claim.now(cluster) + policy.replace_timeout(),
            ..draft(&turn.candidate)
        };
        if !cluster.starts_pods() || turn.dry_run {
            let kept = policy
                .spec
                .keep_seconds
                .filter(|keep| keep.0 > 0)
                .map(|keep| format!(", and it would be kept for {keep} where that is possible"));
            self.summary = Some(format!("Its replacement would be started first{}.", kept.unwrap_or_default()));
        }
        if !cluster.starts_pods() {
            return Ok(self.reaped(cluster.remove(claim, Some(&version)).await?));
        }
        match cluster.change(pod, PodChange::Detach(&swap, &turn.workload.top), Some(&version), turn.dry_run).await {
            Ok(at) if turn.dry_run => return Ok(self.reaped(at)),
            Ok(_) => {}
            Err(Ending::Unknown(_)) => self.in_flight_until = cluster.clock() + LANDS_WITHIN,
            Err(ending) => return Err(ending),
        }
        tracing::info!(deadline = swap.deadline.to_string(), "starting a replacement");
        self.phase = Phase::Waiting;
        Ok(Continue(Duration::ZERO))
    }

    async fn follow(&mut self, cluster: &dyn Cluster, claim: &mut Claim) -> Result<StepOutcome, ApiError> {
        let began = cluster.clock();
        let ours = claim.turn().candidate.pod.clone();
        let found = cluster.pod(&ours).await?.filter(|(pod, _)| pod.uid == ours.uid && !pod.terminating);
        let soon = claim.now(cluster) + Seconds(1);
        let nothing_in_flight = began >= self.in_flight_until;
        let (pod, version, swap) = match (&found, &self.phase) {
            (None, _) if self.evicting => return Ok(self.reaped(soon)),
            (Some((pod, version)), _) if let Some(swap) = pod.swap() => (pod, version, swap),
            // The ReplicaSet may delete the pod as soon as the pod is handed back.
            (_, Phase::Undoing(cause)) => return Ok(Break(Ending::Undone { cause: cause.clone(), wait: None })),
            (None, _) => return Ok(Break(Ending::Lost)),
            _ if nothing_in_flight => {
                let why = "the patch that begins a swap was lost, or something else reverted it";
                return Ok(Break(Ending::Undone { cause: Hold::new(Reason::SwapUndone, why), wait: None }));
            }
            _ => return Ok(Continue(POLL)),
        };
        if swap.kept_until.is_some() {
            return Ok(self.reaped(soon));
        }
        if let Phase::Undoing(cause) = self.phase.clone() {
            return Ok(if nothing_in_flight {
                self.restore(cluster, (pod, version, swap), cause).await
            } else {
                Continue(POLL)
            });
        }
        // The replacement is checked once more even after the deadline, because it may have turned Ready while the
        // agent was down.
        let now = claim.now(cluster);
        match self.wait_or_finish(cluster, claim, (pod, version, swap), began).await {
            Ok(Continue(_)) if now > swap.deadline && matches!(self.phase, Phase::Waiting) => {}
            Err(error) if now > swap.deadline => self.obstacle = Some(error.into()),
            step => return step,
        }
        let timeout = claim.turn().candidate.policy.replace_timeout();
        let no_replacement =
            || Hold::new(Reason::NoReplacement, format!("no replacement turned Ready within {timeout}"));
        let cause = self.obstacle.take().unwrap_or_else(no_replacement);
        Ok(self.undo(cause))
    }

    async fn wait_or_finish(
        &mut self,
        cluster: &dyn Cluster,
        claim: &mut Claim,
        found: Found<'_>,
        began: Duration,
    ) -> Result<StepOutcome, ApiError> {
        let (pod, _, swap) = found;
        if claim.record.at < swap.deadline + CLAIM_LASTS && !claim.renew(cluster, swap.deadline + CLAIM_LASTS).await? {
            return Ok(self.undo(lost_turn()));
        }
        if let Some(cause) = reason_to_undo(cluster, claim, pod).await? {
            return Ok(self.undo(cause));
        }
        self.looks += 1;
        let list_anyway = self.looks.is_multiple_of(LIST_EVERY) || claim.now(cluster) > swap.deadline;
        let replacement = replacement(cluster, &claim.turn().workload, swap, list_anyway).await?;
        if (list_anyway || !matches!(replacement, Replacement::Awaited))
            && let Some(hold) = protection_hold(&cluster.protections(pod).await?, &claim.turn().candidate)
        {
            return Ok(self.undo(hold));
        }
        match replacement {
            Replacement::Ready => self.finish(cluster, claim, found, began, None).await,
            Replacement::Impossible { why, others_ready } => {
                let step = match not_last_ready(pod, &claim.turn().candidate.policy, others_ready > 0) {
                    Ok(()) if pod.ready && others_ready == 0 => {
                        self.undo(Hold::new(Reason::NoReplacement, "it is its workload's only Ready pod"))
                    }
                    Ok(()) => self.finish(cluster, claim, found, began, Some(&why)).await?,
                    Err(hold) => self.undo(hold),
                };
                // With no replacement on its way, a disruption budget has no reason to change its answer.
                if let Some(hold) = self.obstacle.take_if(|hold| hold.reason == Reason::DisruptionBudget) {
                    let _ = self.undo(hold);
                }
                if let Phase::Undoing(cause) = &mut self.phase {
                    cause.detail = format!("{why}, and it cannot be evicted instead: {}", cause.detail);
                }
                Ok(step)
            }
            Replacement::Awaited => {
                self.obstacle = None;
                Ok(Continue(POLL))
            }
            Replacement::Unwanted => {
                Ok(self.undo(Hold::new(Reason::SwapUndone, "its Deployment is gone, or was scaled to zero")))
            }
        }
    }

    async fn restore(&mut self, cluster: &dyn Cluster, (pod, version, swap): Found<'_>, cause: Hold) -> StepOutcome {
        match cluster.change(pod, PodChange::Restore(swap), Some(version), false).await {
            Ok(_) => Break(Ending::Undone { cause, wait: None }),
            Err(Ending::Refused(hold)) => {
                if self.obstacle.replace(hold.clone()).is_none() {
                    tracing::warn!(cause = hold.detail, "cannot give the pod back to its ReplicaSet");
                }
                Continue(AFTER_REFUSAL)
            }
            _ => Continue(POLL),
        }
    }

    fn undo(&mut self, cause: Hold) -> StepOutcome {
        tracing::info!(detail = cause.detail, "undoing the swap");
        (self.phase, self.obstacle) = (Phase::Undoing(cause), None);
        Continue(Duration::ZERO)
    }

    /// Evicts the pod or keeps it. `began` is when this step's reads began. `no_room` says why the pod has no
    /// replacement.
    async fn finish(
        &mut self,
        cluster: &dyn Cluster,
        claim: &mut Claim,
        (pod, _, swap): Found<'_>,
        began: Duration,
        no_room: Option<&str>,
    ) -> Result<StepOutcome, ApiError> {
        let policy = claim.turn().candidate.policy.clone();
        // To a disruption budget, a pod that leaves its Services is as good as evicted.
        if let reply @ Err(_) = cluster.try_removal(pod, &policy).await {
            return Ok(self.after(reply, cluster));
        }
        let keep = match policy.spec.keep_seconds.filter(|keep| keep.0 > 0 && no_room.is_none()) {
            Some(_) if let Some(refusal) = &self.keep_refused => {
                Some(Err(format!("the API server refused that ({refusal})")))
            }
            Some(keep) => {
                let workload = &claim.turn().workload;
                let labels = match cluster.surroundings(workload).await {
                    Err(error) if error.is(403) => Err(format!("the agent may not see what selects it ({error})")),
                    found => found?.labels_to_remove(pod, workload),
                };
                Some(labels.map(|labels| (labels, claim.now(cluster) + keep)))
            }
            None => None,
        };
        // A short claim, so that a crash just after the request does not block the workload until the deadline.
        if !claim.renew(cluster, claim.now(cluster) + CLAIM_LASTS).await? {
            return Ok(self.undo(lost_turn()));
        }
        // In this order: if the request then succeeds, the pod was out of its ReplicaSet ever since the list was made.
        let Some(version) = version_if_unchanged(cluster, pod).await? else { return Ok(Continue(POLL)) };
        let workload = &claim.turn().workload;
        let is_still_safe = match replacement(cluster, workload, swap, true).await? {
            Replacement::Ready => true,
            Replacement::Impossible { others_ready, .. } => no_room.is_some() && (others_ready > 0 || !pod.ready),
            Replacement::Awaited | Replacement::Unwanted => false,
        };
        if !is_still_safe {
            return Ok(Continue(POLL));
        }
        if cluster.clock() + LANDS_WITHIN + Duration::from_secs(1) > began + CLAIM_LASTS.duration() {
            return Ok(Continue(Duration::ZERO));
        }
        let reply = if let Some(Ok((labels, until))) = keep {
            self.summary = Some(format!(
                "{STARTED_FIRST} {}",
                instructions(pod, swap.evidence.hottest_container.as_deref(), until)
            ));
            let kept = Swap { kept_until: Some(until), ..swap.clone() };
            match cluster.change(pod, PodChange::Keep(&kept, &labels), Some(&version), false).await {
                Err(Ending::Refused(hold)) => {
                    self.keep_refused = Some(truncate(&hold.detail, 200).into());
                    return Ok(Continue(Duration::ZERO));
                }
                reply => reply,
            }
        } else {
            let not_kept = keep.and_then(Result::err).map(|why| format!(" It was not kept, as {why}."));
            self.summary = Some(
                no_room.map_or_else(|| format!("{STARTED_FIRST}{}", not_kept.unwrap_or_default()), evicted_instead),
            );
            let reply = cluster.remove(claim, Some(&version)).await;
            self.evicting |= matches!(reply, Err(Ending::Unknown(_)));
            reply
        };
        Ok(self.after(reply, cluster))
    }

    fn after(&mut self, reply: Reply, cluster: &dyn Cluster) -> StepOutcome {
        match reply {
            Ok(at) => return self.reaped(at),
            // The budget's own count may not include the replacement yet.
            Err(Ending::Refused(hold)) if hold.reason == Reason::DisruptionBudget => self.obstacle = Some(hold),
            Err(Ending::Refused(hold) | Ending::TakenOver(hold)) => return self.undo(hold),
            Err(Ending::Unknown(hold)) => {
                (self.in_flight_until, self.obstacle) = (cluster.clock() + LANDS_WITHIN, Some(hold))
            }
            Err(Ending::Failed(hold)) => self.obstacle = Some(hold),
            Err(_) => {}
        }
        Continue(POLL)
    }
}
