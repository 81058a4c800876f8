//! One attempt on a candidate: it asks the guards, claims the workload's turn, and starts a remedy.

use super::budget::claim::{Claim, Turn};
use super::budget::hot_replicas;
use super::budget::lease::{Mode, hot_replicas_name};
use super::budget::workload::not_overloaded;
use super::cluster::error::ApiError;
use super::cluster::store::HotReplicas;
use super::ending::Ending;
use super::guards::cooldown::cooldown_allows;
use super::guards::log::logged;
use super::guards::pause::not_paused;
use super::guards::protection::workload_allows;
use super::guards::recovery::outlasts_recoveries;
use super::guards::replicas::{counted_replicas_allow, listed_replicas_allow};
use super::remedies::actuator::Cluster;
use super::remedies::choose::choose;
use super::remedies::remedy::RunningRemedy;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::text::tag;

#[derive(Clone, Debug)]
pub struct Attempt {
    pub candidate: Candidate,
    pub dry_run: bool,
    /// Known from an earlier attempt.
    pub workload: Option<Workload>,
    /// Attempts in a row that came to the same hold.
    pub tries: u32,
    /// An earlier attempt claimed the turn and gave it back, so check everything before claiming again.
    pub preflight: bool,
    /// Once the turn is claimed: how many replacements of reaped pods have turned hot in a row, this pod included.
    pub replacements: u32,
}

impl Attempt {
    pub fn new(candidate: Candidate, dry_run: bool) -> Attempt {
        Attempt { candidate, dry_run, workload: None, tries: 0, preflight: false, replacements: 0 }
    }

    /// The attempt that made this claim.
    pub fn of_claim(claim: &Claim) -> Attempt {
        let Turn { candidate, dry_run, workload, .. } = claim.turn();
        Attempt {
            workload: Some(workload.clone()),
            replacements: claim.record.strikes,
            ..Attempt::new(candidate.clone(), *dry_run)
        }
    }

    pub fn span(&self) -> tracing::Span {
        let Candidate { pod, policy, .. } = &self.candidate;
        tracing::info_span!(
            "attempt",
            namespace = pod.namespace,
            pod = pod.name,
            policy = policy.id.name,
            dry_run = self.dry_run
        )
    }

    pub fn mode(&self) -> Mode {
        Mode::of(&self.candidate, self.dry_run)
    }

    pub fn decision(&self, outcome: Outcome) -> Decision {
        Decision { candidate: self.candidate.clone(), workload: self.workload.clone(), dry_run: self.dry_run, outcome }
    }

    /// Asks the guards, cheapest first. Nothing is written before all of them have agreed.
    pub async fn claim_turn(&mut self, cluster: &dyn Cluster) -> Result<RunningRemedy, Ending> {
        let workload = self.workload(cluster).await?;
        let marked = self.markers_show_no_overload(cluster, &workload).await?;
        let mut turn = Turn::read(cluster, self.candidate.clone(), workload, self.dry_run).await?;
        let record = cooldown_allows(cluster, &turn).await;
        // A replacement that warms up within its workload's `for-seconds` is in no kill loop.
        if matches!(&record, Err(Ending::Held(Hold { reason: Reason::KillLoop, .. }))) {
            workload_allows(cluster, &turn.candidate).await?;
        }
        let mut record = record?;
        not_paused(cluster).await?;
        // All replicas of a large workload can get here at once. So their first attempts skip this guard, and only the
        // replica that wins the turn asks it, in its last check. A pod that has been held or has had the turn asks
        // here, so that it claims no more turns in vain.
        if turn.workload.many_replicas().is_none() || self.tries > 0 || self.preflight {
            workload_allows(cluster, &turn.candidate).await?;
        }
        outlasts_recoveries(cluster, &turn.candidate, &turn.workload).await?;
        let remedy = choose(cluster, &turn).await?;
        turn.replacement_wait = remedy.replacement_wait(&turn.candidate.policy);
        record.swap_began = turn.replacement_wait.filter(|_| !turn.dry_run).map(|_| turn.budget.now());
        let marked = match marked {
            None => self.markers(cluster, &turn.workload).await?,
            known => known,
        };
        if marked.as_ref().is_some_and(|marked| self.lacks_marker(marked)) {
            return Err(self.mark(cluster).await);
        }
        let counted = match self.preflight {
            true => None,
            false => counted_replicas_allow(cluster, &turn, marked.as_ref(), self.tries).await?,
        };
        let hourly = logged("hourly budget", turn.hourly_budget(cluster, &record).await)?;
        // A remedy that starts a replacement should not begin if it could not end.
        if self.preflight || turn.replacement_wait.is_some() {
            remedy.preflight(cluster, &turn).await?;
        }
        record.ready = match counted {
            Some(ready) => ready,
            None => listed_replicas_allow(cluster, &turn, marked.as_ref()).await?,
        };

        let mut claim = logged("claim", turn.claim(cluster, record).await)?;
        (self.preflight, self.replacements) = (true, claim.record.strikes);
        let charged = async {
            claim.record.ready = listed_replicas_allow(cluster, claim.turn(), marked.as_ref()).await?;
            claim.charge(cluster, hourly).await
        };
        if let Err(mut ending) = charged.await.map_err(Ending::Held) {
            claim.close(cluster, &mut ending).await;
            return Err(ending);
        }
        Ok(RunningRemedy { claim, remedy })
    }

    /// Tells the other agents that this replica is hot.
    pub async fn mark(&mut self, cluster: &dyn Cluster) -> Ending {
        let marker = async {
            let workload = self.workload(cluster).await?;
            hot_replicas::mark(cluster, &self.candidate, &workload).await
        };
        marker.await.map_or_else(Ending::from, Ending::Marked)
    }

    async fn workload(&mut self, cluster: &dyn Cluster) -> Result<Workload, ApiError> {
        if let Some(workload) = &self.workload {
            return Ok(workload.clone());
        }
        let workload = cluster.workload(&self.candidate.pod).await?;
        Ok(self.workload.insert(workload).clone())
    }

    /// The markers of the workload's hot replicas, if the policy has `maxHotPercent`.
    async fn markers(&self, cluster: &dyn Cluster, workload: &Workload) -> Result<Option<HotReplicas>, ApiError> {
        let policy = &self.candidate.policy;
        match policy.spec.budget.max_hot_percent {
            Some(_) => cluster.hot_replicas(&hot_replicas_name(workload, policy)).await.map(Some),
            None => Ok(None),
        }
    }

    fn lacks_marker(&self, marked: &HotReplicas) -> bool {
        let has_one = marked.markers.contains_key(&tag(&self.candidate.pod.uid));
        self.candidate.counts_as_hot() && (marked.expires_soon || !has_one)
    }

    /// When every replica of a large workload turns hot, every node gets here at once. So its first attempt goes by the
    /// number of replicas that came with the workload, and reads nothing but the markers. It can only hold the pod.
    async fn markers_show_no_overload(
        &self,
        cluster: &dyn Cluster,
        workload: &Workload,
    ) -> Result<Option<HotReplicas>, Hold> {
        let Some(replicas) = workload.many_replicas().filter(|_| self.tries == 0) else { return Ok(None) };
        let marked = self.markers(cluster, workload).await?;
        if let Some(marked) = marked.as_ref().filter(|marked| !self.lacks_marker(marked)) {
            logged("replicas", not_overloaded(&self.candidate.policy, marked.markers.len() as u32, replicas))?;
        }
        Ok(marked)
    }
}
