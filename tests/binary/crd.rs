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
    let definitions: Vec<Value> = serde_saphyr::from_str_multiple(&run(&[&"crd"]).out).unwrap();
    let policy = definitions.iter().find(|crd| crd["spec"]["names"]["kind"] == "CpuReaperPolicy").unwrap();
    let mut found = BTreeMap::new();
    for version in policy["spec"]["versions"].as_array().unwrap() {
        defaults(&version["schema"]["openAPIV3Schema"], "", &mut found);
    }
    assert_eq!(json!(found), released, "a new field must have no default in the CRD");
}
