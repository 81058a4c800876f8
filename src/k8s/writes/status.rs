//! Writes policies' status, by compare-and-swap.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use backon::Retryable;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::rights;
use super::status_timers::StatusTimers;
use crate::api::spec::{Action, CpuReaperPolicy};
use crate::api::status::Reap;
use crate::feed::Sources;
use crate::k8s::requests::connection::{ApiConnection, call, get};
use crate::k8s::requests::retry::{AFTER_CONFLICT, Backoff, LONGEST_WAIT};
use crate::model::conditions::AgentMode;
use crate::model::policy::PolicyId;
use crate::objects::meta::Object;
use crate::remediate::ApiError;

/// Between writes, when many policies are behind at once.
const PACE: Duration = Duration::from_millis(100);
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
/// About how often RBAC is asked about an action while some status says that it is forbidden.
const RIGHTS_TICK: Duration = Duration::from_secs(30);
/// How long an answer is trusted while no status says so.
const RIGHTS_TRUSTED_FOR: Duration = Duration::from_secs(600);

pub struct Statuses<'a> {
    connection: &'a ApiConnection,
    timers: RefCell<StatusTimers>,
    changed: Notify,
    /// Whether the installed CRD stores a status, if known. The original operator's prunes it away.
    stored: Cell<Option<bool>>,
}

impl<'a> Statuses<'a> {
    pub const SOURCE: &'static str = "status";

    pub fn new(connection: &'a ApiConnection, node: &str, dry_run: bool) -> Statuses<'a> {
        Statuses {
            connection,
            timers: RefCell::new(StatusTimers::new(node, dry_run)),
            changed: Notify::new(),
            stored: Cell::new(None),
        }
    }

    pub fn update_timers(&self, update: impl FnOnce(&mut StatusTimers)) {
        update(&mut self.timers.borrow_mut());
        self.changed.notify_one();
    }

    /// A change to the CRD ends every watch, so a new watch is the time to look at it again.
    pub fn resume(&self) {
        if self.stored.take() == Some(false) {
            self.update_timers(StatusTimers::restart);
        }
    }

    /// Never returns.
    pub async fn catch_up(&self, sources: &Sources) {
        let mut backoff = Backoff::default();
        loop {
            let next = self.timers.borrow().next();
            let Some((id, due)) = next else {
                self.changed.notified().await;
                continue;
            };
            if Instant::now() < due {
                let _ = timeout_at(due, self.changed.notified()).await;
                continue;
            }
            self.timers.borrow_mut().cancel(&id);
            if !id.is_cluster() && self.stored.get() == Some(false) {
                continue;
            }
            match self.write(&id, None).await {
                Ok(()) => {
                    backoff.reset();
                    sources.healthy(Self::SOURCE);
                    sleep(PACE).await;
                }
                Err(failure) => {
                    sources.failed(Self::SOURCE, failure.to_string());
                    // A refusal can be of this policy alone, and must not hold up the others.
                    let is_refusal = matches!(failure.code, Some(400 | 403 | 413 | 422));
                    self.timers.borrow_mut().retry(&id, if is_refusal { LONGEST_WAIT } else { Duration::ZERO });
                    if is_refusal { sleep(AFTER_REFUSAL).await } else { backoff.wait(&failure).await }
                }
            }
        }
    }

    /// Never returns. No watch shows a change of the agent's own rights. So the agent asks about all of its rights when
    /// it starts, and later about the rights that policies need.
    pub async fn follow_rights(&self) {
        let mut asked: BTreeMap<Action, Instant> = BTreeMap::new();
        let mut actions = BTreeMap::from(Action::ALL.map(|action| (action, false)));
        loop {
            for (action, is_said_forbidden) in actions {
                let is_due =
                    asked.get(&action).is_none_or(|at| is_said_forbidden || at.elapsed() >= RIGHTS_TRUSTED_FOR);
                if is_due && let Ok(is_allowed) = rights::may(self.connection, action, "").await {
                    asked.insert(action, Instant::now());
                    self.update_timers(|timers| timers.set_right(action, is_allowed));
                }
            }
            sleep(RIGHTS_TICK.mul_f64(0.5 + fastrand::f64())).await;
            actions = self.timers.borrow().actions();
        }
    }

    async fn crd_stores_status(&self) -> Result<bool, ApiError> {
        if let Some(stored) = self.stored.get() {
            return Ok(stored);
        }
        let crd =
            self.connection.get::<CustomResourceDefinition, Object<Value>>(None, CpuReaperPolicy::crd_name()).await?;
        let field = "/versions/0/schema/openAPIV3Schema/properties/status/properties/observedGeneration";
        let stored = crd.is_some_and(|crd| crd.spec.pointer(field).is_some());
        self.stored.set(Some(stored));
        Ok(stored)
    }

    /// Brings the conditions up to date and counts `reap`, by compare-and-swap.
    pub async fn write(&self, id: &PolicyId, reap: Option<&Reap>) -> Result<(), ApiError> {
        // Another node's refusal is left for an hour, and a timer then starts this write. So this is decided first: a
        // refusal that arrives during the write has not had its hour.
        let may_overwrite_refusal = reap.is_none() && self.timers.borrow().has_seen_refusal(id);
        if !id.is_cluster() && !self.crd_stores_status().await? {
            return Ok(());
        }
        let policies = self.connection.policies(id);
        let read_and_write = || async {
            let Some(object) = get(&policies, id.object_name()).await?.map(|slim| slim.object) else { return Ok(()) };
            let before = object.status().map_err(|why| ApiError::with_code(422, &why))?;
            let mut status = before.clone();
            let policy = object.check();
            // A reap shows that the agent has the right.
            let forbidden = match policy.as_ref().ok().filter(|_| reap.is_none()) {
                Some(policy) => !rights::may(self.connection, policy.spec.action, &id.namespace).await?,
                None => false,
            };
            {
                let (timers, generation) = (self.timers.borrow(), object.metadata.generation);
                if may_overwrite_refusal || !timers.is_refused_elsewhere(&before, generation) {
                    timers.update(&mut status, &object, &policy, AgentMode { forbidden, ..timers.mode });
                }
            }
            reap.into_iter().for_each(|reap| status.record(reap));
            if status == before {
                return Ok(());
            }
            // A patch keeps the fields that a later release may have added.
            let mut patch =
                json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "status": status});
            // Only a null removes it.
            patch["status"]["refusedOnNode"] = json!(status.refused_on_node);
            call(policies.patch_status(id.object_name(), &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)
        };
        // After a 404, the next read finds that the policy has been deleted.
        read_and_write.retry(AFTER_CONFLICT).when(|failure| failure.is(409) || failure.is(404)).await
    }
}
