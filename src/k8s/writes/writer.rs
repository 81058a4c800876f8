//! Writes Events, status and reports in the background, so that no reap waits for them.

use std::time::Duration;

use jiff::Timestamp;

use super::backlog::{Backlog, Pending, Written};
use super::events;
use super::reports;
use super::status::Statuses;
use crate::feed::Sources;
use crate::k8s::cluster::kube_cluster::KubeCluster;
use crate::model::decision::{Decision, Outcome};
use crate::model::pod::Workload;
use crate::remediate::ClusterReader;

/// The holds of a large workload are written at about one a second, but all within this many seconds.
const LONGEST_SPREAD: u32 = 600;

pub struct DecisionWriter<'a> {
    cluster: &'a KubeCluster,
    sources: &'a Sources,
    events: Backlog,
    reaps: Backlog,
    reports: Backlog,
    pub statuses: Statuses<'a>,
}

impl<'a> DecisionWriter<'a> {
    pub fn new(cluster: &'a KubeCluster, sources: &'a Sources, dry_run: bool) -> DecisionWriter<'a> {
        let [events, reaps, reports] = ["events", Statuses::SOURCE, "reports"].map(Backlog::new);
        [&events, &reaps, &reports].iter().for_each(|backlog| sources.healthy(backlog.source));
        let statuses = Statuses::new(&cluster.connection, &cluster.node, dry_run);
        DecisionWriter { cluster, sources, events, reaps, reports, statuses }
    }

    pub fn announce(&self, decision: &Decision) {
        let shared = self.cluster.connection.server_time().ok().and_then(|now| Timestamp::from_second(now.0).ok());
        let at = shared.unwrap_or_else(Timestamp::now);
        let has_ended = matches!(decision.outcome, Outcome::Ended(_));
        if decision.is_reap() || decision.cause().is_some() || has_ended {
            self.events.push(decision, at, self.sources);
        }
        if decision.is_reap() {
            self.reaps.push(decision, at, self.sources);
        }
        if decision.is_incident() || has_ended {
            self.reports.push(decision, at, self.sources);
        }
    }

    /// Looks up the workload, and says how long to put a hold off. Every replica may be held at the same moment,
    /// each on a node of its own.
    async fn prepare(&self, Pending { decision, was_put_off, .. }: &mut Pending) -> Option<Written> {
        if decision.workload.is_none() {
            decision.workload = self.cluster.workload(&decision.candidate.pod).await.ok();
        }
        let replicas = decision.workload.as_ref().and_then(Workload::many_replicas)?.min(LONGEST_SPREAD);
        let wait = Duration::from_secs(replicas.into()).mul_f64(fastrand::f64());
        (decision.cause().is_some() && !*was_put_off).then_some(Written::PutOff(wait))
    }

    /// Never returns.
    pub async fn run(&self) {
        let event = async |pending: &mut Pending| match self.prepare(pending).await {
            Some(later) => Ok(later),
            None => events::write(self.cluster, &pending.decision, pending.at).await.map(|()| Written::Done),
        };
        let report = async |pending: &mut Pending| match self.prepare(pending).await {
            Some(later) => Ok(later),
            None => reports::write(self.cluster, &pending.decision, pending.at).await.map(|()| Written::Done),
        };
        let count = async |Pending { decision, at, .. }: &mut Pending| {
            let reap = decision.status_entry(&self.cluster.node, *at);
            self.statuses.write(&decision.candidate.policy.id, reap.as_ref()).await.map(|()| Written::Done)
        };
        tokio::join!(
            self.events.drain(self.sources, event),
            self.reports.drain(self.sources, report),
            self.reaps.drain(self.sources, count),
            self.statuses.catch_up(self.sources),
            self.statuses.follow_rights(),
        );
    }

    /// An agent that has no right to reports should not wait for them at every shutdown.
    pub async fn flushed(&self) {
        [&self.events, &self.reports].into_iter().for_each(Backlog::flush);
        while !(self.events.is_empty(false) && self.reaps.is_empty(false) && self.reports.is_empty(true)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
