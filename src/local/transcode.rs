//! Rewrites a file as compact JSON while it is parsed. As a tree of values, small maps would take a hundred times
//! the room of their text.

use std::fmt;
use std::io::{self, Write};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::ambiguity::{INFINITE, MERGE, key_as_written};

pub const MAX_DEPTH: usize = 64;
/// The fields and list items of an object that is read, at any depth.
pub const MAX_ENTRIES: usize = 100_000;
/// The YAML library remembers each key until its map ends.
const MAX_KEYS: usize = 250_000;

pub fn too_deep() -> String {
    format!("it nests deeper than the limit of {MAX_DEPTH} levels")
}

/// One document. `AS_WRITTEN` adds the marks that `ambiguity` looks for.
pub struct Json<const AS_WRITTEN: bool>(pub String);

impl<'de, const AS_WRITTEN: bool> Deserialize<'de> for Json<AS_WRITTEN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut writer = Writer::new(Vec::new(), AS_WRITTEN);
        writer.deserialize(deserializer)?;
        String::from_utf8(writer.out).map(Json).map_err(Error::custom)
    }
}

/// Documents back to back.
#[derive(Default)]
pub struct Documents(pub String);

impl<const AS_WRITTEN: bool> Extend<Json<AS_WRITTEN>> for Documents {
    fn extend<I: IntoIterator<Item = Json<AS_WRITTEN>>>(&mut self, documents: I) {
        for Json(document) in documents {
            // The first is often the only one, and is not copied.
            if self.0.is_empty() {
                self.0 = document;
            } else {
                self.0.extend(["\n", &document]);
            }
        }
    }
}

/// How many fields and list items a value has. It is an error if the value nests too deep.
pub struct Entries(pub usize);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Entries, D::Error> {
        let mut writer = Writer::new(io::sink(), false);
        writer.deserialize(deserializer)?;
        Ok(Entries(writer.entries))
    }
}

struct Writer<W> {
    out: W,
    as_written: bool,
    depth: usize,
    entries: usize,
    /// What goes before the next value, if there is one.
    separator: &'static str,
}

impl<W: Write> Writer<W> {
    fn new(out: W, as_written: bool) -> Writer<W> {
        Writer { out, as_written, depth: 0, entries: 0, separator: "" }
    }

    fn write<E: Error>(&mut self, text: &str) -> Result<(), E> {
        let separator = std::mem::take(&mut self.separator);
        [separator, text].iter().try_for_each(|text| self.out.write_all(text.as_bytes())).map_err(E::custom)
    }

    fn scalar<E: Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        self.write("")?;
        serde_json::to_writer(&mut self.out, &value).map_err(E::custom)
    }

    fn open<E: Error>(&mut self, bracket: &str) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(E::custom(too_deep())) } else { self.write(bracket) }
    }

    fn end_entry(&mut self) {
        self.entries += 1;
        self.separator = ",";
    }

    fn close<E: Error>(&mut self, bracket: &str) -> Result<(), E> {
        self.depth -= 1;
        self.separator = "";
        self.write(bracket)
    }

    fn next_key<'de, A: MapAccess<'de>>(&self, fields: &mut A) -> Result<Option<String>, A::Error> {
        if self.as_written { Ok(fields.next_key::<Value>()?.map(key_as_written)) } else { fields.next_key() }
    }
}

impl<'de, W: Write> DeserializeSeed<'de> for &mut Writer<W> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars_are_copied {
    ($($method:ident($kind:ty),)*) => {$(
        fn $method<E: Error>(self, value: $kind) -> Result<(), E> {
            self.scalar(value)
        }
    )*};
}

impl<'de, W: Write> Visitor<'de> for &mut Writer<W> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML or JSON value")
    }

    scalars_are_copied! { visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str), }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.write("null")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        if number.is_finite() { self.scalar(number) } else { self.scalar(INFINITE) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.open("[")?;
        while items.next_element_seed(&mut *self)?.is_some() {
            self.end_entry();
        }
        self.close("]")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.open("{")?;
        for count in 1.. {
            let Some(key) = self.next_key(&mut fields)? else { break };
            self.scalar(&key)?;
            self.separator = ":";
            let before = self.entries;
            fields.next_value_seed(&mut *self)?;
            // Only the YAML library holds these, and a YAML file is read as written first.
            if self.as_written && count > MAX_KEYS {
                return Err(Error::custom(format!("a map is over the limit of {MAX_KEYS} keys")));
            }
            if self.as_written && key == MERGE && self.entries - before > MAX_ENTRIES {
                return Err(Error::custom(format!("a << is over the limit of {MAX_ENTRIES} fields and list items")));
            }
            self.end_entry();
        }
        self.close("}")
    }
}
