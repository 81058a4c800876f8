//! JSON that is safe to show on a terminal.

use std::io::{self, Write};

use crate::text::printable_json;

/// Spells out the characters that a terminal would obey. No write may end in the middle of a character.
pub struct PrintableJson<W>(pub W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if json.is_ascii() && !json.contains(&0x7f) {
            self.0.write_all(json)?;
        } else {
            self.0.write_all(printable_json(&String::from_utf8_lossy(json)).as_bytes())?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
