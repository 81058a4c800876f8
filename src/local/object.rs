//! One Kubernetes object of a file. It stays text until it is known to be needed, and to be small enough.

use serde_json::Value;

use super::ambiguity;
use super::raw::Raw;
use super::transcode::{Entries, MAX_ENTRIES};
use crate::model::limits::Size;
use crate::objects::bounded::Bounded;
use crate::objects::meta::shortened;

/// The API server takes no larger request.
const MAX_BYTES: usize = 3 << 20;

pub struct Object<'a> {
    pub kind: &'a str,
    pub api_version: &'a str,
    pub json: Raw<'a>,
    /// The same with its repeated keys and its merges, and the marks of `ambiguity`.
    pub as_written: Raw<'a>,
}

impl Object<'_> {
    pub fn namespace_and_name(&self) -> [Option<String>; 2] {
        let [metadata] = self.json.fields(["metadata"]);
        let fields = metadata.unwrap_or(Raw::NULL).fields(["namespace", "name"]);
        fields.map(|field| Some(shortened(&field?.parse::<String>()?)))
    }

    pub fn spec_size(&self) -> Size {
        let [spec] = self.json.fields(["spec"]);
        spec.and_then(Raw::parse::<Bounded>).unwrap_or_default().size
    }

    /// Why it is too large to read, if it is.
    pub fn over_limit(&self) -> Option<String> {
        let forms = [self.json, self.as_written];
        // Indentation does not count, and an entry takes two bytes at least.
        let bytes = || self.json.0.lines().map(|line| line.trim_start().len()).sum::<usize>();
        let is_crowded = |form: &Raw| {
            form.0.len() > 2 * MAX_ENTRIES && form.parse().is_none_or(|Entries(count)| count > MAX_ENTRIES)
        };
        if bytes() > MAX_BYTES {
            Some(format!("it is over the limit of {} MiB for one object", MAX_BYTES >> 20))
        } else {
            let why = || format!("it is over the limit of {MAX_ENTRIES} fields and list items for one object");
            forms.iter().any(is_crowded).then(why)
        }
    }

    /// What kubectl would send to the API server. It is an error if it could be read in two ways.
    pub fn value(&self) -> Result<Value, String> {
        self.over_limit().map_or(Ok(()), Err)?;
        let mut value: Value = serde_json::from_str(self.json.0).map_err(|error| error.to_string())?;
        // The items of a typed list such as a PodList carry neither.
        value["kind"] = self.kind.into();
        value["apiVersion"] = self.api_version.into();
        ambiguity::check(&value, self.as_written)?;
        normalize(&mut value);
        Ok(value)
    }
}

/// Does what kubectl does before the API server sees an object: `90.0` becomes `90`, and `field:`
/// with nothing after it is dropped.
fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(normalize);
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
