//! Reads a policy's spec, and stops storing it once it is too large. Stored whole, the largest spec that the API
//! server accepts would take twenty times its size.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::model::limits::Size;

#[derive(Clone, Debug, Default)]
pub struct Bounded {
    /// Incomplete if `size` is too large.
    pub value: Value,
    pub size: Size,
}

impl<'de> Deserialize<'de> for Bounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Bounded, D::Error> {
        let size = Cell::default();
        let value = Counting(&size).deserialize(deserializer)?;
        Ok(Bounded { value, size: size.get() })
    }
}

#[derive(Clone, Copy)]
struct Counting<'a>(&'a Cell<Size>);

impl Counting<'_> {
    /// False once there is no room left.
    fn add(self, entries: usize, bytes: usize) -> bool {
        self.0.update(|size| size + Size { entries, bytes });
        !self.0.get().is_too_large()
    }
}

impl<'de> DeserializeSeed<'de> for Counting<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Counting<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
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

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        Ok(if self.add(0, text.len()) { text.into() } else { Value::Null })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = given.next_element_seed(self)? {
            items.extend(self.add(1, 0).then_some(item));
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = given.next_key::<String>()? {
            let value = given.next_value_seed(self)?;
            fields.extend(self.add(1, key.len()).then_some((key, value)));
        }
        Ok(fields.into())
    }
}
