//! Finds the keys that kubectl and the YAML specification read differently.
//!
//! The YAML library has no option that refuses such keys in a policy and allows them in the Service beside it.
//! So a file is also read as it is written, with every key in its order, and with marks for what JSON cannot say.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::raw::Raw;
use crate::api::spec::API_VERSION;

pub const MERGE: &str = "<<";
/// Stands for a number that is not finite.
pub const INFINITE: &str = "\0infinite";
/// Comes before a key that is not text.
const NOT_TEXT: char = '\0';

pub fn key_as_written(key: Value) -> String {
    match key {
        Value::String(text) => text,
        Value::Number(number) if number.is_f64() => format!("{NOT_TEXT}{}", number.as_f64().unwrap_or_default()),
        other => format!("{NOT_TEXT}{other}"),
    }
}

/// The error names the first field that could be read in two ways, and why.
pub fn check(object: &Value, as_written: Raw) -> Result<(), String> {
    let keys: Keys = serde_json::from_str(as_written.0).map_err(|error| error.to_string())?;
    let first = keys.ambiguities.iter().find_map(|ambiguity| ambiguity.message(object));
    first.or_else(|| blank_in_selector(object)).map_or(Ok(()), Err)
}

/// kubectl drops a key that has no value. In a policy's selector that would select more pods.
fn blank_in_selector(object: &Value) -> Option<String> {
    let is_policy = object["apiVersion"] == API_VERSION;
    let mut selectors =
        object["spec"].as_object().filter(|_| is_policy)?.iter().filter(|(field, _)| field.ends_with("Selector"));
    let blank = |map: &Value, allowed: &[&str]| {
        let mut entries = map.as_object()?.iter();
        entries.find(|(key, value)| value.is_null() && !allowed.contains(&key.as_str())).map(|(key, _)| key.clone())
    };
    selectors.find_map(|(field, selector)| {
        let label = || Some(format!("matchLabels.{}", blank(&selector["matchLabels"], &[])?));
        let key = blank(selector, &["matchLabels", "matchExpressions"]).or_else(label)?;
        Some(format!("spec.{field}.{key}: ambiguous: it has no value, so kubectl would drop it and select more"))
    })
}

#[derive(Debug)]
enum Cause {
    Repeated,
    MergedLater,
    /// A key such as `on` or `010`, which kubectl sends as `true` or `8`.
    KeyIsNotText,
    /// A value such as `12e4567`, which is text to kubectl and infinity to others.
    Infinite,
}

#[derive(Debug)]
struct Ambiguity {
    /// The keys and list indexes that lead from the object to the field.
    path: Vec<String>,
    cause: Cause,
}

impl Ambiguity {
    /// `None` if it turns out to be harmless.
    fn message(&self, object: &Value) -> Option<String> {
        let path = &self.path;
        let why = match self.cause {
            Cause::Repeated => "the key is there twice",
            Cause::MergedLater => "a later << sets it again, and only kubectl lets that win; put the << first",
            // A key such as 8080 is sent as it is spelt.
            Cause::KeyIsNotText if has_field(object, path) => return None,
            Cause::KeyIsNotText => "kubectl reads this key as a boolean or a number; put it in quotes",
            Cause::Infinite => "it can be read as text or as an infinite number; put it in quotes",
        };
        Some(format!("{}: ambiguous: {why}", path.join(".")))
    }
}

fn has_field(object: &Value, path: &[String]) -> bool {
    path.iter()
        .try_fold(object, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))
        .is_some()
}

/// What a YAML node says about its keys.
#[derive(Default)]
struct Keys {
    /// The keys that the node would bring into a map through `<<`.
    names: HashSet<String>,
    ambiguities: Vec<Ambiguity>,
}

impl Keys {
    fn report(&mut self, key: &str, cause: Cause) {
        self.ambiguities.push(Ambiguity { path: vec![key.into()], cause });
    }

    fn adopt(&mut self, place: &impl ToString, found: Vec<Ambiguity>) {
        for mut ambiguity in found {
            ambiguity.path.insert(0, place.to_string());
            self.ambiguities.push(ambiguity);
        }
    }
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Keys, D::Error> {
        deserializer.deserialize_any(Keys::default())
    }
}

macro_rules! scalars_have_no_keys {
    ($($method:ident($($kind:ty)?),)*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<Keys, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Keys {
    type Value = Keys;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    scalars_have_no_keys! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64),
    }

    fn visit_str<E>(mut self, text: &str) -> Result<Keys, E> {
        self.ambiguities.extend((text == INFINITE).then_some(Ambiguity { path: Vec::new(), cause: Cause::Infinite }));
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Keys, A::Error> {
        for index in 0usize.. {
            let Some(item) = items.next_element::<Keys>()? else { break };
            self.names.extend(item.names);
            self.adopt(&index, item.ambiguities);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Keys, A::Error> {
        let mut written = HashSet::new();
        while let Some((key, value)) = entries.next_entry::<String, Keys>()? {
            let name = key.strip_prefix(NOT_TEXT).unwrap_or(&key).to_owned();
            self.adopt(&name, value.ambiguities);
            if name == MERGE {
                for merged in value.names {
                    if !self.names.insert(merged.clone()) {
                        self.report(&merged, Cause::MergedLater);
                    }
                }
                continue;
            }
            if name != key {
                self.report(&name, Cause::KeyIsNotText);
            }
            if !written.insert(name.clone()) {
                self.report(&name, Cause::Repeated);
            }
            self.names.insert(name);
        }
        Ok(self)
    }
}
