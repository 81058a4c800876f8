//! The CustomResourceDefinition, generated from the types that read and write policies.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::spec::{GROUP, KIND, PLURAL, Spec};
use crate::api::status::Status;

fn schema<T: JsonSchema>(with_defaults: bool) -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema, with_defaults);
    schema
}

/// Takes out what a structural schema may not have. The API server prunes unknown fields and nulls itself.
fn make_structural(schema: &mut Value, with_defaults: bool) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| match key.as_str() {
        "title" | "nullable" => false,
        "additionalProperties" => value.is_object(),
        "default" => with_defaults,
        "format" => value != "uint64",
        _ => true,
    });
    if let Some(default) = fields.get_mut("default").filter(|default| default.is_object()) {
        *default = json!({});
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|property| make_structural(property, with_defaults))
            }
            ("items", items) => make_structural(items, with_defaults),
            _ => {}
        }
    }
}

fn policy_schema() -> Value {
    json!({
        "type": "object",
        "description": "Reaps the pods that stay at their CPU limit.",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": schema::<Spec>(true),
            "status": schema::<Status>(false),
        },
    })
}

pub fn definition() -> Value {
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{PLURAL}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "listKind": format!("{KIND}List"), "plural": PLURAL, "singular": KIND.to_lowercase(), "shortNames": ["crp"]},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": policy_schema()},
                "additionalPrinterColumns": [
                    column("Threshold", "integer", ".spec.thresholdPercent", 0),
                    column("For", "integer", ".spec.forSeconds", 0),
                    column("Action", "string", ".spec.action", 0),
                    column("State", "string", ".status.conditions[?(@.type==\"Ready\")].reason", 0),
                    column("Reachable", "string", ".status.conditions[?(@.type==\"ThresholdReachable\")].status", 0),
                    column("Reaps", "integer", ".status.reaps", 0),
                    column("Dry-Runs", "integer", ".status.dryRuns", 0),
                    column("Last-Reap", "date", ".status.lastReapTime", 0),
                    column("Last-Pod", "string", ".status.recentReaps[0].pod", 1),
                    column("Last-Percent", "integer", ".status.recentReaps[0].evidence.usagePercent", 1),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                ],
            }],
        },
    })
}
