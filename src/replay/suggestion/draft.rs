//! The suggested policy, before it has been replayed.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::choice::{Bounds, Choice};
use crate::api::selector::Selector;
use crate::api::spec::{API_VERSION, Spec};
use crate::api::units::Seconds;
use crate::model::namespace::{Namespace, mismatch};
use crate::model::pod::Pod;
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::SECOND;
use crate::replay::episodes::Episodes;
use crate::replay::namespaces::{EVERY_NAMESPACE, stands_for};

pub struct Draft {
    pub given: Arc<Policy>,
    pub choice: Choice,
    pub policy: Arc<Policy>,
}

impl Draft {
    /// One for each of the `given` policies, those that change something first.
    pub fn all(given: &[&Arc<Policy>], episodes: &Episodes, bounds: Bounds) -> Result<Vec<Draft>> {
        let mut taken = BTreeSet::from_iter(given.iter().map(|policy| policy.id.clone()));
        let drafts = given.iter().map(|policy| Draft::new(policy, &mut taken, episodes, bounds));
        let mut drafts = drafts.collect::<Result<Vec<_>>>()?;
        drafts.sort_by_key(|draft| !draft.choice.changes_something());
        Ok(drafts)
    }

    fn new(given: &Arc<Policy>, taken: &mut BTreeSet<PolicyId>, episodes: &Episodes, bounds: Bounds) -> Result<Draft> {
        let base = match given.id.namespace.as_str() {
            EVERY_NAMESPACE => cluster_wide(given, taken),
            _ => Policy::clone(given),
        };
        let covers = |namespace: &str| {
            let facts = Namespace::offline(namespace, None);
            base.id == given.id || mismatch(base.namespace_selector.as_ref(), namespace, &facts).is_none()
        };
        let tallies =
            episodes.tallies.iter().filter(|((name, id), _)| stands_for(id, &given.id) && covers(&name.namespace));
        let choice = Choice::new(given, &Vec::from_iter(tallies.map(|((name, _), tally)| (name, tally))), bounds);

        let mut spec = base.spec.clone();
        if choice.for_seconds != choice.given_for_seconds {
            spec = spec.with_for_seconds(Seconds(choice.for_seconds));
        }
        // A longer window must not lengthen the check interval too, as that would join episodes.
        let timing = given.timing(&Pod::default());
        if choice.changes_something() && timing.stretch == timing.window {
            spec.check_interval_seconds = Seconds((timing.stretch / SECOND) as i64);
        }
        let policy = base.with_spec(spec).map_err(|why| anyhow!("cannot suggest a policy for {}: {why}", given.id))?;
        Ok(Draft { given: given.clone(), choice, policy })
    }

    /// Whether it changes nothing, so that it needs no replay of its own.
    pub fn is_as_given(&self) -> bool {
        self.policy == self.given && self.choice.exceptions.is_empty()
    }

    /// Without the fields that have their defaults.
    pub fn manifest(&self) -> Value {
        let Policy { id, spec, namespace_selector, .. } = &*self.policy;
        let mut fields = json!(spec);
        drop_defaults(&mut fields, &json!(Spec::default()));
        (fields["thresholdPercent"], fields["forSeconds"]) = (json!(spec.threshold_percent), json!(spec.for_seconds));
        if let Some(selector) = namespace_selector {
            fields["namespaceSelector"] = json!(selector);
        }
        let mut metadata = json!({"name": id.object_name()});
        if !id.is_cluster() {
            metadata["namespace"] = json!(id.namespace);
        }
        json!({"apiVersion": API_VERSION, "kind": id.kind(), "metadata": metadata, "spec": fields})
    }
}

/// What a cluster has in place of a policy that `-A` copied to every namespace. Its id is added to those `taken`.
fn cluster_wide(given: &Policy, taken: &mut BTreeSet<PolicyId>) -> Policy {
    let (mut id, mut number) = (PolicyId::cluster(&given.id.name), 1);
    while !taken.insert(id.clone()) {
        number += 1;
        id = PolicyId::cluster(&format!("{}-{number}", given.id.name));
    }
    // The UID that it gets when it is read from a file. That decides which of two policies acts first.
    let uid = format!("{}/{}", id.namespace, id.name).into();
    let mut policy = Policy { uid, id, namespace_selector: Some(Selector::default()), ..given.clone() };
    if policy.spared() != given.spared() {
        policy.spec.spare = Some(given.spared().into());
    }
    policy
}

fn drop_defaults(value: &mut Value, defaults: &Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, field| *field != defaults[name]);
        fields.iter_mut().for_each(|(name, field)| drop_defaults(field, &defaults[name]));
    }
}
