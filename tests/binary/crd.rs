//! The CRD that the binary prints.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::agent::run;

fn defaults(schema: &Value, path: &str, found: &mut BTreeMap<String, Value>) {
    found.extend(schema.get("default").map(|default| (path.to_owned(), default.clone())));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        defaults(field, &format!("{path}.{name}"), found);
    }
    for below in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        defaults(below, &format!("{path}[]"), found);
    }
}

fn definitions() -> Vec<Value> {
    serde_saphyr::from_str_multiple(&run(&[&"crd"]).out).unwrap()
}

/// For each object with named fields, whether the API server keeps its unknown fields.
fn keeps_unknown_fields(schema: &Value, path: &str, found: &mut BTreeMap<String, bool>) {
    if let Some(fields) = schema["properties"].as_object() {
        found.insert(path.to_owned(), schema["x-kubernetes-preserve-unknown-fields"] == true);
        fields.iter().for_each(|(name, field)| keeps_unknown_fields(field, &format!("{path}.{name}"), found));
    }
    for below in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        keeps_unknown_fields(below, &format!("{path}[]"), found);
    }
}

#[test]
fn no_level_of_a_policys_spec_drops_a_misspelt_field() {
    for kind in ["CpuReaperPolicy", "ClusterCpuReaperPolicy"] {
        let crd = definitions().into_iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap();
        let top = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert_eq!(top["x-kubernetes-preserve-unknown-fields"], true);
        let spec = &top["properties"]["spec"];
        let mut levels = BTreeMap::new();
        keeps_unknown_fields(spec, "spec", &mut levels);
        assert!(levels.contains_key("spec.podSelector.matchExpressions[]"), "{levels:?}");
        for (path, keeps) in levels {
            assert!(keeps, "the type of {path} in {kind} needs #[serde(deny_unknown_fields)]");
        }
    }
}

/// The API server adds a default to every stored policy, and an agent does nothing under a policy with a
/// field that it does not know. So a new field's default would stop every agent that is not yet upgraded.
/// Never add to this list.
#[test]
fn only_the_fields_of_the_first_release_have_defaults() {
    let released = json!({
        ".spec.action": "Evict",
        ".spec.activeWindows[].begin": "00:00",
        ".spec.activeWindows[].end": "24:00",
        ".spec.activeWindows[].timeZone": "UTC",
        ".spec.allowPodOverrides": false,
        ".spec.budget": {},
        ".spec.budget.cooldownSeconds": 60,
        ".spec.budget.maxCooldownSeconds": 3600,
        ".spec.budget.maxPerHour": 30,
        ".spec.checkIntervalSeconds": 10,
        ".spec.containers[].ignore": false,
        ".spec.dryRun": false,
        ".spec.forSeconds": 60,
        ".spec.requireLimits": true,
        ".spec.scope": "Pod",
        ".spec.startupGraceSeconds": 0,
        ".spec.suspend": false,
        ".spec.thresholdPercent": 100,
    });
    let policy = definitions().into_iter().find(|crd| crd["spec"]["names"]["kind"] == "CpuReaperPolicy").unwrap();
    let mut found = BTreeMap::new();
    for version in policy["spec"]["versions"].as_array().unwrap() {
        defaults(&version["schema"]["openAPIV3Schema"], "", &mut found);
    }
    assert_eq!(json!(found), released, "a new field must have no default in the CRD");
}
