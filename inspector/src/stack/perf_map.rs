//! The file in which Node.js and .NET can list the code that they compile. A line has an address, a size and a name.
//!
//! blazesym reads such files too. But it takes the first line for an address, though a runtime uses addresses again.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::frame::Frame;
use crate::process::PodProcess;

/// Of a longer file, the end is read.
const MAX_BYTES: u64 = 16 << 20;

/// The prefixes of the entries for code that Node.js generates for itself.
const KINDS: [&str; 3] = ["RegExp", "Builtin", "BytecodeHandler"];

pub struct PerfMap(Vec<u8>);

impl PerfMap {
    pub fn open(process: &PodProcess) -> PerfMap {
        let read = || {
            let path = format!("root/tmp/perf-{}.map", process.id_in_container(process.id)?);
            let mut file = File::open(process.path(&path)).ok()?;
            let length = file.metadata().ok()?.len();
            file.seek(SeekFrom::Start(length.saturating_sub(MAX_BYTES))).ok()?;
            let mut bytes = Vec::with_capacity(length.min(MAX_BYTES) as usize + 1);
            file.take(MAX_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        PerfMap(read().unwrap_or_default())
    }

    pub fn frame(&self, address: u64) -> Option<Frame> {
        let number = |word: &[u8]| u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok();
        self.0.rsplit(|byte| *byte == b'\n').find_map(|line| {
            let mut words = line.splitn(3, |byte| *byte == b' ');
            let offset = address.checked_sub(number(words.next()?)?)?;
            (offset < number(words.next()?)?).then_some(words.next()?).map(|name| frame(&String::from_utf8_lossy(name)))
        })
    }
}

/// An entry that is not a function can hold a value, as `RegExp:` holds the pattern. So only its kind is given.
fn frame(name: &str) -> Frame {
    let kind = KINDS.into_iter().find(|kind| name.strip_prefix(kind).is_some_and(|rest| rest.starts_with([':', '.'])));
    let frame = match kind {
        Some(kind) => Some(Frame::new(&format!("[{kind}]"), "", None).in_library(true)),
        None => javascript(name).or_else(|| dotnet(name)),
    };
    frame.unwrap_or_else(|| Frame::new("[generated code]", "", None).in_library(true))
}

/// `JS:*parse /app/shop.js:4:15`. The line is that on which the function begins.
fn javascript(name: &str) -> Option<Frame> {
    let kinds = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Eval:", "Script:"];
    let rest = kinds.iter().find_map(|kind| name.strip_prefix(kind))?.trim_start_matches(['*', '~', '^', '+', '\'']);
    let (function, place) = rest.rsplit_once(' ')?;
    let (path, line) = place.rsplit_once(':')?.0.rsplit_once(':')?;
    let function = if function.is_empty() { "(anonymous)" } else { function };
    Some(Frame::new(function, path, line.parse().ok()).in_library(path.starts_with("node:")))
}

/// `instance void [Shop] Shop.Cart::Total(int32)[OptimizedTier1]`
fn dotnet(name: &str) -> Option<Frame> {
    let (before, method) = name.split_once("::")?;
    let (before, class) = before.rsplit_once("] ")?;
    let assembly = before.rsplit_once('[')?.1;
    let is_library = ["System.", "Microsoft."].iter().any(|start| assembly.starts_with(start));
    Some(Frame::new(&format!("{class}.{}", method.split_once('(')?.0), assembly, None).in_library(is_library))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_is_no_function_gives_none_of_its_text() {
        let entries = ["RegExp:^secret$", "RegExp.> src: '[a] secret::b(c)' flags: ''", "LoadIC:secret", "JS:secret"];
        let frames = entries.map(|entry| frame(entry).to_string());
        assert_eq!(frames, ["[RegExp]", "[RegExp]", "[generated code]", "[generated code]"]);
    }

    #[test]
    fn the_last_line_for_an_address_counts() {
        let map = "1000 20 JS:~old /app/a.js:1:1\n1010 20 JS:*parse /app/shop.js:4:15\nnot a line\n\
                   0x2000 8 instance void [Shop] Shop.Cart::Total(int32)[OptimizedTier1]\n3000 8 JS:^ node:net:9:2\n30";
        let map = PerfMap(map.into());
        let found = [0xfff, 0x100f, 0x1010, 0x1030, 0x2007, 0x3000]
            .map(|it| map.frame(it).map(|it| (it.to_string(), it.is_own())));
        let own = |text: &str| Some((text.into(), true));
        let library = Some(("(anonymous) (node:net:9)".into(), false));
        assert_eq!(
            found,
            [None, own("old (a.js:1)"), own("parse (shop.js:4)"), None, own("Shop.Cart.Total (Shop)"), library]
        );
    }
}
