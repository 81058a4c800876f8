//! What is worth a line in the log as pods and policies arrive.

use std::cell::RefCell;
use std::collections::HashSet;

use super::sampler::Sampler;
use crate::model::change::Change;
use crate::model::pod::Uid;

/// Passes changes on to the sampler.
pub fn log_and_forward(sampler: Sampler) -> impl Fn(Change) {
    let reported: RefCell<HashSet<Uid>> = RefCell::default();
    move |change| {
        match &change {
            Change::Pod(pod, _) if let Some(limit) = &pod.over_limit => {
                if reported.borrow_mut().insert(pod.uid.clone()) {
                    tracing::warn!(
                        namespace = pod.namespace,
                        pod = pod.name,
                        limit,
                        "pod over a limit; only an empty podSelector selects it"
                    );
                }
            }
            Change::Pod(pod, _) => match pod.unreadable_annotations().next() {
                Some((annotation, value)) if reported.borrow_mut().insert(pod.uid.clone()) => tracing::warn!(
                    namespace = pod.namespace,
                    pod = pod.name,
                    annotation,
                    value,
                    "unreadable annotation; the pod is not reaped"
                ),
                Some(_) => {}
                None => drop(reported.borrow_mut().remove(&pod.uid)),
            },
            Change::PodGone(uid) => drop(reported.borrow_mut().remove(uid)),
            Change::Policy(id, Err(cause)) => {
                tracing::warn!(namespace = id.namespace, policy = id.name, cause, "invalid policy; it does nothing");
            }
            Change::Policy(id, Ok(policy)) => {
                let warning = policy.unreachable_threshold().or(policy.idle().map(String::from));
                tracing::info!(namespace = id.namespace, policy = id.name, warning, "policy loaded");
            }
            Change::PolicyGone(_) | Change::Node(_) => {}
        }
        sampler.apply(change);
    }
}
