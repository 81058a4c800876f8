//! Takes valid JSON apart without building it.

use serde::de::{DeserializeOwned, IgnoredAny};

/// The text of one valid JSON value.
#[derive(Clone, Copy)]
pub struct Raw<'a>(pub &'a str);

/// The values at the start of `text`, up to its end or a closing bracket.
pub fn values(mut text: &str) -> impl Iterator<Item = Raw<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        if text.starts_with([']', '}']) {
            return None;
        }
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        stream.next()?.ok()?;
        let (value, rest) = text.split_at(stream.byte_offset());
        text = rest;
        Some(Raw(value))
    })
}

impl<'a> Raw<'a> {
    pub const NULL: Raw<'static> = Raw("null");

    pub fn is_null(self) -> bool {
        self.0 == Raw::NULL.0
    }

    pub fn is_map(self) -> bool {
        self.0.starts_with('{')
    }

    /// `None` unless it is a list.
    pub fn items(self) -> Option<impl Iterator<Item = Raw<'a>>> {
        self.0.strip_prefix('[').map(values)
    }

    /// The last field of each of these names, if it is a map.
    pub fn fields<const N: usize>(self, names: [&str; N]) -> [Option<Raw<'a>>; N] {
        let mut found = [None; N];
        let mut parts = values(self.0.strip_prefix('{').unwrap_or_default());
        while let Some((key, value)) = parts.next().and_then(Raw::parse::<String>).zip(parts.next()) {
            if let Some(index) = names.iter().position(|name| *name == key) {
                found[index] = Some(value);
            }
        }
        found
    }

    pub fn parse<T: DeserializeOwned>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }
}
