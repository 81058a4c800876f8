//! The CustomResourceDefinition, generated from the types that read and write policies.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceValidation,
};
use kube::CustomResourceExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::spec::{CpuReaperPolicy, Spec};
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

/// The schema that kube would derive requires `spec`, allows nulls, and gives the status defaults. Released
/// agents would misread policies stored under it.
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

pub fn definition() -> serde_json::Result<CustomResourceDefinition> {
    let schema = CustomResourceValidation { open_api_v3_schema: Some(serde_json::from_value(policy_schema())?) };
    let mut definition = CpuReaperPolicy::crd();
    definition.spec.versions.iter_mut().for_each(|version| version.schema = Some(schema.clone()));
    Ok(definition)
}
