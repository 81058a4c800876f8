//! Text that the agent makes or passes on.

mod names;
mod outside;
mod words;

pub use self::names::{digest, slug, tag};
pub use self::outside::{printable, printable_json, truncate};
pub use self::words::{byte_rate, count, first_few, span};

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
