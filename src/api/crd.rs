//! The CustomResourceDefinitions, generated from the types that read and write the resources.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceValidation,
};
use kube::CustomResourceExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::report::{CpuReaperReport, ReportSpec, ReportStatus};
use crate::api::spec::{ClusterCpuReaperPolicy, ClusterSpec, CpuReaperPolicy, Spec};
use crate::api::status::Status;

const KEEP_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

fn schema<T: JsonSchema>(with_defaults: bool) -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema, with_defaults);
    schema
}

/// Takes out what a structural schema may not have. The API server prunes nulls itself.
///
/// It would prune unknown fields too, and so turn a policy with `dryrun: true` into one that is enforced. So wherever a
/// type has `deny_unknown_fields`, the schema keeps them. The chart's admission policy then refuses the request, and
/// without that policy the agent refuses what was stored.
fn make_structural(schema: &mut Value, with_defaults: bool) {
    let Some(fields) = schema.as_object_mut() else { return };
    if fields.get("additionalProperties") == Some(&Value::Bool(false)) {
        fields.insert(KEEP_UNKNOWN_FIELDS.into(), true.into());
    }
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
fn definition<K: CustomResourceExt>(
    description: &str,
    spec: Value,
    status: Value,
) -> serde_json::Result<CustomResourceDefinition> {
    let keeps_unknown_fields = spec.get(KEEP_UNKNOWN_FIELDS).cloned();
    let mut schema = json!({
        "type": "object",
        "description": description,
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": status,
        },
    });
    // A field that is indented too little lands beside `spec`.
    keeps_unknown_fields.into_iter().for_each(|value| schema[KEEP_UNKNOWN_FIELDS] = value);
    let schema = serde_json::from_value(schema)?;
    let mut definition = K::crd();
    // Deleting a CRD deletes all of its objects. So no tool should do that when it prunes or uninstalls.
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let labels = [("app.kubernetes.io/name", "cpu-reaper"), ("reaper.cpu.limit.check/keep", "true")];
    let annotations = [
        ("argocd.argoproj.io/sync-options", "Delete=false,Prune=false"),
        ("helm.sh/resource-policy", "keep"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    definition.metadata.labels = Some(labels.map(owned).into());
    definition.metadata.annotations = Some(annotations.map(owned).into());
    definition.spec.versions[0].schema = Some(CustomResourceValidation { open_api_v3_schema: Some(schema) });
    Ok(definition)
}

pub fn definitions() -> serde_json::Result<[CustomResourceDefinition; 3]> {
    let (spec, status) = (schema::<Spec>(true), schema::<Status>(false));
    let policy =
        definition::<CpuReaperPolicy>("Reaps the pods that stay at their CPU limit.", spec.clone(), status.clone())?;

    let mut spec = spec;
    spec["properties"]["namespaceSelector"] = schema::<ClusterSpec>(false)["properties"]["namespaceSelector"].take();
    let description = "Reaps the pods that stay at their CPU limit, in the namespaces that it selects.";
    let mut cluster_policy = definition::<ClusterCpuReaperPolicy>(description, spec, status)?;
    cluster_policy.spec.versions[0].additional_printer_columns =
        policy.spec.versions[0].additional_printer_columns.clone();

    let description = "The reaps, dry runs and held stuck pods of one workload. The agents write it.";
    let mut report =
        definition::<CpuReaperReport>(description, schema::<ReportSpec>(false), schema::<ReportStatus>(false))?;
    // With no status subresource, one request makes a whole report.
    report.spec.versions[0].subresources = None;
    Ok([policy, cluster_policy, report])
}
