//! The API server's rules for an object's metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::names::{check_label_key, check_label_value, is_dns_label, is_dns_subdomain};
use crate::objects::{misread_path, read};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The error starts with the field's path.
pub fn validate(metadata: &Value) -> Result<(), String> {
    if metadata.is_null() {
        return Err("metadata.name: missing".into());
    }
    let typed: ObjectMeta = read(metadata, "metadata")?;
    // A misspelt `namespace` would quietly put the policy somewhere else.
    let unknown = misread_path(metadata, &json!(typed), |given, kept| kept.is_null() && !given.is_null());
    unknown
        .map_or_else(|| check(&typed), |path| Err(format!("{}: unknown field", &path[1..])))
        .map_err(|why| format!("metadata.{why}"))
}

fn check(metadata: &ObjectMeta) -> Result<(), String> {
    let subdomain =
        "up to 253 lower-case letters, digits, - and ., with a letter or digit at each end and around each dot";
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let name = given(&metadata.name).ok_or("name: missing")?;
    if !is_dns_subdomain(&name) {
        return Err(format!("name: {name:?} is not a valid name; use {subdomain}"));
    }
    if let Some(prefix) =
        given(&metadata.generate_name).filter(|prefix| !is_dns_subdomain(prefix.trim_end_matches('-')))
    {
        return Err(format!("generateName: {prefix:?} cannot begin a name; use {subdomain}"));
    }
    if let Some(namespace) = given(&metadata.namespace).filter(|namespace| !is_dns_label(namespace)) {
        let label = "up to 63 lower-case letters, digits and -, with a letter or digit at each end";
        return Err(format!("namespace: {namespace:?} is not a valid namespace; use {label}"));
    }
    for (key, value) in metadata.labels.iter().flatten() {
        check_label_key(key).and(check_label_value(value)).map_err(|why| format!("labels: {why}"))?;
    }
    let annotations = || metadata.annotations.iter().flatten();
    if let Some((key, _)) = annotations().find(|(key, _)| check_label_key(&key.to_ascii_lowercase()).is_err()) {
        return Err(format!("annotations: {key:?} is not a valid annotation key"));
    }
    if annotations().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        return Err("annotations: together they are larger than the limit of 256 KiB".into());
    }
    if let Some(finalizer) = metadata.finalizers.iter().flatten().find(|name| check_label_key(name).is_err()) {
        return Err(format!("finalizers: {finalizer:?} is not a valid finalizer"));
    }
    let owners = || metadata.owner_references.iter().flatten();
    if owners()
        .any(|owner| [&owner.api_version, &owner.kind, &owner.name, &owner.uid].iter().any(|text| text.is_empty()))
    {
        return Err("ownerReferences: each needs an apiVersion, a kind, a name and a uid".into());
    }
    if owners().filter(|owner| owner.controller == Some(true)).count() > 1 {
        return Err("ownerReferences: only one can be the controller".into());
    }
    Ok(())
}
