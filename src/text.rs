//! Small helpers for names and for text that people read.

/// FNV-1a. Lease names rest on it, so it can never change.
pub fn digest(parts: &[&str]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// A short stand-in for a UID or a node name in shared state.
pub fn tag(text: &str) -> String {
    format!("{:012x}", digest(&[text]) >> 16)
}

/// The start of `name` as a piece of an object's name: lower-case letters, digits and dashes.
pub fn slug(name: &str, most: usize) -> String {
    let tame = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    name.chars().take(most).map(tame).collect()
}

pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn is_obeyed_by_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_obeyed_by_terminals(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same for JSON text, which keeps its meaning. serde_json escapes only the characters below the space.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if c > ' ' && is_obeyed_by_terminals(c) {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `1 pod` or `2 pods`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// `a, b, c and 7 more`.
pub fn first_few(items: &[impl AsRef<str>]) -> String {
    let (shown, rest) = items.split_at(items.len().min(3));
    let shown = Vec::from_iter(shown.iter().map(AsRef::as_ref)).join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}

/// `45s`, `2m5s` or `3h10m`.
pub fn span(seconds: f64) -> String {
    let total = seconds.round() as u64;
    let (large, unit, small, small_unit) = match total {
        0..60 => (total, 's', 0, ' '),
        60..3600 => (total / 60, 'm', total % 60, 's'),
        _ => (total / 3600, 'h', total % 3600 / 60, 'm'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    }
}

/// `512 B/s`, `41 kB/s` or `3.2 MB/s`.
pub fn byte_rate(bytes_per_second: u64) -> String {
    match bytes_per_second {
        0..10_000 => format!("{bytes_per_second} B/s"),
        10_000..1_000_000 => format!("{} kB/s", bytes_per_second / 1000),
        _ => format!("{:.1} MB/s", bytes_per_second as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_reach_no_terminal() {
        assert_eq!(printable("a\x1b[2J\né\u{202e}"), "a\\u{1b}[2J\\né\\u{202e}");
    }

    #[test]
    fn truncation_keeps_characters_whole() {
        assert_eq!((truncate("aé", 2), truncate("aé", 9)), ("a", "aé"));
    }

    #[test]
    fn spans_read_naturally() {
        assert_eq!([0.2, 59.6, 125.0, 11_400.0].map(span), ["0s", "1m", "2m5s", "3h10m"]);
    }
}
