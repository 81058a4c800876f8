//! Fields that `kubectl apply` sent, and that the CRD of the time dropped without a word. A policy that has lost its
//! `dryRun` or `onlyIfStuck` that way would reap pods that its author meant to leave alone.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::bounded::Bounded;
use crate::api::spec::Spec;
use crate::text::truncate;

/// The original operator's CRD keeps these, and no others.
const ORIGINAL_FIELDS: [&str; 5] =
    ["podSelector", "thresholdPercent", "forSeconds", "checkIntervalSeconds", "requireLimits"];
/// The original's CRD drops this field, so it tells under which CRD a policy was written.
const DEFAULTED_BY_OUR_CRDS: &str = "action";
/// More than a policy has.
const MAX_FIELDS: usize = 32;

/// What matters of the spec that was last applied.
#[derive(Default)]
pub struct LastApplied {
    /// The fields whose loss would change something.
    fields: Vec<String>,
    /// The path of a field that no CRD has, such as a misspelt one.
    unknown: Option<String>,
}

impl LastApplied {
    /// `text` is the value of kubectl's annotation.
    pub fn parse(text: &Value) -> LastApplied {
        #[derive(Deserialize)]
        struct Applied {
            spec: Bounded,
        }
        let applied = text.as_str().and_then(|text| serde_json::from_str::<Applied>(text).ok());
        let Some(Value::Object(mut fields)) = applied.map(|applied| applied.spec.value) else {
            return LastApplied::default();
        };
        let mut defaults = json!(Spec { only_if_stuck: Some(false), ..Spec::default() });
        (defaults["containers"], defaults["activeWindows"]) = (json!([]), json!([]));
        let matters = |(key, value): &(&String, &Value)| {
            !ORIGINAL_FIELDS.contains(&key.as_str()) && !is_default(value, &defaults[key])
        };
        let keys = fields.iter().filter(matters).take(MAX_FIELDS);
        let names = keys.map(|(key, _)| truncate(key, 63).into()).collect();
        fields.retain(|key, value| key != "namespaceSelector" && !value.is_null());
        let error = serde_path_to_error::deserialize::<_, Spec>(Value::Object(fields)).err();
        let unknown = error.filter(|error| error.inner().to_string().starts_with("unknown field"));
        LastApplied { fields: names, unknown: unknown.map(|error| truncate(&error.path().to_string(), 200).into()) }
    }

    /// A field that was applied and dropped, if there is one. The arguments are what the API server gives now.
    pub fn dropped_field(&self, spec: &Value, managed: &[ManagedFields], generation: i64) -> Option<&str> {
        let managed = managed.iter().flat_map(|entry| entry.fields.spec.keys());
        let managed = BTreeSet::from_iter(managed.filter_map(|key| key.strip_prefix("f:")));
        let is_absent = |field: &str| spec.get(field).is_none();
        let was_dropped = |field: &&str| match managed.contains(DEFAULTED_BY_OUR_CRDS) {
            // What kubectl prints has no managedFields, and nor does a file that was edited since.
            _ if managed.is_empty() => is_absent(DEFAULTED_BY_OUR_CRDS) && is_absent(field),
            // It was written under a CRD of ours. After the first generation, a patch may have removed the field.
            true => generation == 1 && is_absent(field),
            // Our CRD may since have replaced the original's, and given the field a default that no client has set.
            false => !managed.contains(field),
        };
        let unknown = self.unknown.as_deref().filter(|_| !managed.is_empty());
        self.fields.iter().map(String::as_str).find(was_dropped).or(unknown)
    }
}

fn is_default(value: &Value, default: &Value) -> bool {
    match value {
        Value::Object(fields) if default.is_object() => {
            fields.iter().all(|(key, value)| is_default(value, &default[key]))
        }
        _ => value.is_null() || value == default,
    }
}

/// An entry of `managedFields`: what one client has set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    #[serde(rename = "fieldsV1")]
    fields: FieldSet,
}

impl ManagedFields {
    pub fn annotations(&self) -> &ManagedAnnotations {
        &self.fields.metadata.annotations
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct FieldSet {
    #[serde(rename = "f:spec")]
    spec: BTreeMap<String, IgnoredAny>,
    #[serde(rename = "f:metadata")]
    metadata: ManagedMetadata,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ManagedMetadata {
    #[serde(rename = "f:annotations")]
    annotations: ManagedAnnotations,
}

/// Which of these annotations the client has set.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ManagedAnnotations {
    #[serde(rename = "f:reaper.cpu.limit.check/ignore")]
    pub ignore: Option<IgnoredAny>,
    #[serde(rename = "f:reaper.cpu.limit.check/for-seconds")]
    pub for_seconds: Option<IgnoredAny>,
    #[serde(rename = "f:reaper.cpu.limit.check/working-in")]
    pub working_in: Option<IgnoredAny>,
    /// Only the Deployment controller sets this.
    #[serde(rename = "f:deployment.kubernetes.io/revision")]
    pub revision: Option<IgnoredAny>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::policy::PolicyObject;

    #[test]
    fn a_policy_is_invalid_if_a_field_that_matters_was_dropped() {
        let (original, ours) = (json!({"podSelector": {}}), json!(Spec::default()));
        let (by_original, by_ours) = (&["podSelector"][..], &["podSelector", "action", "dryRun"][..]);
        for (applied, stored, managed, generation, expected) in [
            (json!({"forSeconds": 0}), &original, by_original, 1, None),
            (
                json!({"dryRun": false, "activeWindows": [], "budget": {"maxPerHour": 30}}),
                &original,
                by_original,
                1,
                None,
            ),
            (json!({"dryRun": true}), &original, by_original, 2, Some("dryRun")),
            (json!({"budget": {"maxPerHour": 1}}), &original, by_original, 1, Some("budget")),
            (json!({"dryRun": true}), &original, &[], 1, Some("dryRun")),
            // Our CRD was installed over the original's.
            (json!({"dryRun": true}), &ours, by_original, 1, Some("dryRun")),
            // It was made under our CRD, and then patched.
            (json!({"dryRun": true, "onlyIfStuck": true}), &ours, by_ours, 2, None),
            (json!({"onlyIfStuck": true}), &ours, &[], 1, None),
            (json!({"onlyIfStuck": true}), &ours, by_ours, 1, Some("onlyIfStuck")),
            (json!({"dryrun": true}), &ours, by_ours, 2, Some("dryrun")),
            (json!({"budget": {"maxHotPercnt": 50}}), &ours, by_ours, 2, Some("budget")),
        ] {
            let managed = Value::from_iter(managed.iter().map(|field| (format!("f:{field}"), json!({}))));
            let metadata = json!({
                "generation": generation,
                "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json!({"spec": applied}).to_string()},
                "managedFields": [{"fieldsV1": {"f:spec": managed}}],
            });
            let policy: PolicyObject = serde_json::from_value(json!({"metadata": metadata, "spec": stored})).unwrap();
            let field = policy.check().err().map(|why| why.split([':', '.']).nth(1).unwrap().to_owned());
            assert_eq!(field.as_deref(), expected, "{applied} as {stored}");
        }
    }
}
