//! Finds the keys that kubectl and the YAML specification read differently.
//!
//! The YAML library reads every value. It has no option that refuses such keys in a policy and allows
//! them in the Service beside it, so it is asked a second time for the keys alone, in their order.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const MERGE: &str = "<<";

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
pub struct Ambiguity {
    /// The keys and list indexes that lead from the document to the field.
    path: Vec<String>,
    cause: Cause,
}

impl Ambiguity {
    /// The message for it, if it lies in `object`, which is at `place` in the document.
    pub fn within(&self, object: &Value, place: &[String]) -> Option<String> {
        let path = self.path.strip_prefix(place)?;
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
pub struct Keys {
    /// The keys that the node would bring into a map through `<<`.
    names: HashSet<String>,
    pub ambiguities: Vec<Ambiguity>,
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
        visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str),
    }

    fn visit_f64<E>(mut self, number: f64) -> Result<Keys, E> {
        self.ambiguities
            .extend((!number.is_finite()).then_some(Ambiguity { path: Vec::new(), cause: Cause::Infinite }));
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
        while let Some((key, value)) = entries.next_entry::<Value, Keys>()? {
            let name = match &key {
                Value::String(text) => text.clone(),
                Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
                other => other.to_string(),
            };
            self.adopt(&name, value.ambiguities);
            if name == MERGE {
                for merged in value.names {
                    if !self.names.insert(merged.clone()) {
                        self.report(&merged, Cause::MergedLater);
                    }
                }
                continue;
            }
            if !key.is_string() {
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
