//! Kubernetes objects, from the API server or from files, read straight into small structs.
//! Fields that are not named here are skipped without being stored.

pub mod bounded;
mod last_applied;
pub mod meta;
pub mod pod;
pub mod policy;
mod resources;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads `value`, which lies at `path` in its object. The error starts with the field's path.
pub fn read<T: DeserializeOwned>(value: &Value, path: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let below = error.path().to_string();
        let parts: Vec<&str> = [path, &below].into_iter().filter(|part| !matches!(*part, "" | ".")).collect();
        let mut cause = error.inner().to_string().replace("expected i64", "expected a whole number");
        // Such as a commit hash that has only digits, which the API server refuses too.
        let is_unquoted = |kind: &&str| cause.starts_with(&format!("invalid type: {kind} `"));
        if ["integer", "floating point", "boolean"].iter().any(is_unquoted) && cause.ends_with("expected a string") {
            cause += "; put it in quotes";
        }
        if parts.is_empty() { cause } else { format!("{}: {cause}", parts.join(".")) }
    })
}

/// The path, as in `.a[0].b`, of the first part of `given` that was misread. `kept` is what was read, as JSON.
pub fn misread_path(given: &Value, kept: &Value, is_misread: fn(&Value, &Value) -> bool) -> Option<String> {
    match given {
        _ if is_misread(given, kept) => Some(String::new()),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, given)| Some(format!("[{index}]{}", misread_path(given, &kept[index], is_misread)?))),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, given)| Some(format!(".{key}{}", misread_path(given, &kept[key], is_misread)?))),
        _ => None,
    }
}
