//! Reads one YAML or JSON value as kubectl does, and stops storing it once it is too large.
//!
//! `serde_json::Value` cannot do this alone. It takes twenty times the size of the largest spec that the API server
//! accepts, and gigabytes for a file of 64 MiB. The YAML library also lets a key win over a later `<<`, where kubectl
//! does the opposite.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::model::limits::{MAX_OF_POLICY, Size};

/// The API server takes no request of more bytes.
pub const MAX_OF_OBJECT: Size = Size { entries: 100_000, bytes: 3 << 20 };
/// An object that is too large still keeps these fields, which give its name and say whether it is a list.
const IDENTITY: [&str; 6] = ["apiVersion", "kind", "items", "metadata", "name", "namespace"];
/// The depth of `items[0].metadata`.
const DEEPEST_METADATA: usize = 3;

struct Limits {
    /// Past this, the rest is only counted. To pass one of the others is an error.
    size: Size,
    depth: usize,
    /// The YAML library remembers each key until its map ends.
    keys: usize,
}

const OF_DOCUMENT: Limits = Limits { size: MAX_OF_OBJECT, depth: 64, keys: 250_000 };
/// An error in one policy's spec would fail a whole list.
const OF_SPEC: Limits = Limits { size: MAX_OF_POLICY, depth: usize::MAX, keys: usize::MAX };

/// A policy's spec.
#[derive(Clone, Debug, Default)]
pub struct Bounded {
    /// Incomplete if `size` is too large.
    pub value: Value,
    pub size: Size,
}

impl<'de> Deserialize<'de> for Bounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Bounded, D::Error> {
        let size = Cell::default();
        let value = Reader { most: &OF_SPEC, size: &size, depth: 0, items: None }.deserialize(deserializer)?;
        Ok(Bounded { value, size: size.get() })
    }
}

/// A file's document, or an item of its list.
pub struct Tree {
    /// Incomplete if `size` is over the limit.
    pub value: Value,
    pub size: Size,
    /// The items of the document's list as JSON, one `[value, size]` after another, which takes far less memory.
    pub items: String,
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Tree, D::Error> {
        let (size, items) = (Cell::default(), RefCell::default());
        let value =
            Reader { most: &OF_DOCUMENT, size: &size, depth: 0, items: Some(&items) }.deserialize(deserializer)?;
        Ok(Tree { value, size: size.get(), items: items.take() })
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    most: &'a Limits,
    /// Of the object so far.
    size: &'a Cell<Size>,
    depth: usize,
    /// Only while it reads a document, or the document's field `items`.
    items: Option<&'a RefCell<String>>,
}

impl Reader<'_> {
    fn add(self, entries: usize, bytes: usize) {
        self.size.update(|size| size + Size { entries, bytes });
    }

    fn has_room(self) -> bool {
        self.size.get().fits_in(self.most.size)
    }

    fn one_level_down<E: Error>(self) -> Result<Self, E> {
        if self.depth == self.most.depth {
            return Err(E::custom(format!("it nests deeper than the limit of {} levels", self.most.depth)));
        }
        Ok(Reader { depth: self.depth + 1, items: None, ..self })
    }
}

/// kubectl sends the key `on` as "true", and `010` as "8".
fn key_text<E: Error>(key: Value) -> Result<String, E> {
    match key {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_f64() => Ok(number.as_f64().unwrap_or_default().to_string()),
        Value::Number(_) | Value::Bool(_) => Ok(key.to_string()),
        _ => Err(E::custom("a key is empty, a list or a map")),
    }
}

/// The fields of a `<<`, which replace those before it. Of several maps in one `<<`, the first wins.
fn merged_fields<E: Error>(merged: Value) -> Result<Map<String, Value>, E> {
    match merged {
        Value::Object(fields) => Ok(fields),
        Value::Array(maps) => {
            let maps: Vec<_> = maps.into_iter().rev().map(merged_fields).collect::<Result<_, E>>()?;
            Ok(maps.into_iter().flatten().collect())
        }
        _ => Err(E::custom("a << needs a map, or a list of maps")),
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML or JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// kubectl sends `90.0` as `90`. JSON has no `.inf` or `.nan`, so those become a number that no field takes.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        Ok(match number {
            _ if !number.is_finite() => f64::MAX.into(),
            _ if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
            _ => number.into(),
        })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.add(0, text.len());
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let (inner, mut values) = (self.one_level_down()?, Vec::new());
        if let Some(items) = self.items {
            let size = Cell::default();
            while let Some(item) = given.next_element_seed(Reader { size: &size, ..inner })? {
                *items.borrow_mut() += &serde_json::to_string(&(item, size.take())).map_err(Error::custom)?;
            }
        } else {
            while let (has_room, Some(value)) = (self.has_room(), given.next_element_seed(inner)?) {
                self.add(1, 0);
                values.extend(has_room.then_some(value));
            }
        }
        Ok(values.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let (inner, mut fields) = (self.one_level_down()?, Map::new());
        for _ in 0..=self.most.keys {
            let Some(key) = given.next_key::<Spanned<Value>>()? else { return Ok(fields.into()) };
            // In quotes it is an ordinary key.
            let is_merge = key.value == "<<" && key.defined.span().len() == 2;
            let key = key_text(key.value)?;
            self.add(1, key.len());
            let is_kept = self.has_room() || self.depth <= DEEPEST_METADATA && IDENTITY.contains(&key.as_str());
            let items = self.items.filter(|_| self.depth == 0 && key == "items");
            items.inspect(|items| items.borrow_mut().clear());
            match given.next_value_seed(Reader { items, ..inner })? {
                _ if !is_kept => {}
                value if is_merge => {
                    let merged = merged_fields(value)?;
                    self.items.filter(|_| merged.contains_key("items")).inspect(|items| items.borrow_mut().clear());
                    fields.extend(merged);
                }
                value => drop(fields.insert(key, value)),
            }
        }
        Err(Error::custom(format!("a map is over the limit of {} keys", self.most.keys)))
    }
}
