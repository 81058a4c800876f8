//! One Kubernetes object of a file.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::limits::Size;
use crate::objects::bounded::MAX_OF_OBJECT;
use crate::objects::meta::shortened;

pub struct ObjectInFile {
    /// With its kind and apiVersion, also as an item of a PodList. Incomplete if it is over a limit.
    pub written: Value,
    pub size: Size,
}

impl ObjectInFile {
    pub fn kind(&self) -> &str {
        self.written["kind"].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.written["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn namespace_and_name(&self) -> [Option<String>; 2] {
        ["namespace", "name"].map(|field| self.written["metadata"][field].as_str().map(shortened))
    }

    /// Why it is too large to read, if it is.
    pub fn over_limit(&self) -> Option<String> {
        self.size.exceeds(MAX_OF_OBJECT).map(|limit| format!("it is over the limit of {limit} for one object"))
    }

    /// Reads what kubectl would send to the API server.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.over_limit().map_or(Ok(()), Err)?;
        let mut value = self.written.clone();
        drop_blank_fields(&mut value);
        crate::objects::read(&value, "")
    }
}

fn drop_blank_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_blank_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_blank_fields),
        _ => {}
    }
}
