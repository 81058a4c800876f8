//! .NET, by the file in which it can list the code that it compiles. A line has an address, a size and a name.
//!
//! blazesym reads such files too. But it takes the first line for an address, though a runtime uses addresses again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result};

use super::frame::Frame;
use super::native::NativeCode;
use super::registers::walk_samples;
use super::runtime::{Found, HotThread, Runtime};
use crate::process::PodProcess;

/// Of a longer file, the end is read.
const MAX_BYTES: u64 = 16 << 20;

struct Dotnet<'a> {
    process: &'a PodProcess,
    map: PerfMap,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    process.find_mapped(|name| name.starts_with("libcoreclr"))?;
    let map =
        PerfMap::open(process).context(".NET lists its methods only with DOTNET_PerfMapEnabled=1 and a writable /tmp");
    Some(map.map(|map| Box::new(Dotnet { process, map }) as _))
}

impl Runtime for Dotnet<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let (mut native, mut names) = (NativeCode::new(self.process, true), HashMap::new());
        Ok(walk_samples(self.process, thread, |position, memory, frames| {
            let address = position.code_address();
            let Some(frame) = names.entry(address).or_insert_with(|| self.map.frame(address)) else {
                return native.step(position, memory, frames);
            };
            frames.push(frame.clone());
            native.caller(position, memory)
        }))
    }
}

struct PerfMap(Vec<u8>);

impl PerfMap {
    fn open(process: &PodProcess) -> Option<PerfMap> {
        let path = format!("root/tmp/perf-{}.map", process.id_in_container(process.id)?);
        let mut file = File::open(process.path(&path)).ok()?;
        let length = file.metadata().ok()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(MAX_BYTES))).ok()?;
        let mut bytes = Vec::with_capacity(length.min(MAX_BYTES) as usize + 1);
        file.take(MAX_BYTES).read_to_end(&mut bytes).ok().map(|_| PerfMap(bytes))
    }

    fn frame(&self, address: u64) -> Option<Frame> {
        let number = |word: &[u8]| u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok();
        self.0.rsplit(|byte| *byte == b'\n').find_map(|line| {
            let mut words = line.splitn(3, |byte| *byte == b' ');
            let offset = address.checked_sub(number(words.next()?)?)?;
            (offset < number(words.next()?)?).then_some(words.next()?).map(|name| frame(&String::from_utf8_lossy(name)))
        })
    }
}

/// An entry that is no method can hold a value, so its text is left out.
fn frame(name: &str) -> Frame {
    method(name).unwrap_or_else(|| Frame::built_in("[generated code]"))
}

/// `instance void [Shop] Shop.Cart::Total(int32)[OptimizedTier1]`
fn method(name: &str) -> Option<Frame> {
    let (before, method) = name.split_once("::")?;
    let (before, class) = before.rsplit_once("] ")?;
    let assembly = before.rsplit_once('[')?.1;
    let is_library = ["System.", "Microsoft."].iter().any(|start| assembly.starts_with(start));
    Some(Frame::new(&format!("{class}.{}", method.split_once('(')?.0), assembly, None).of_runtime_if(is_library))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_for_an_address_counts_and_only_a_method_gives_its_text() {
        let map = "1000 20 void [Shop] Shop.Old::Run()\nnot a line\n1020 8 stub<secret>\n\
                   0x1010 8 instance void [Shop] Shop.Cart::Total(int32)[OptimizedTier1]\n30";
        let found = [0xfff, 0x100f, 0x1010, 0x1020].map(|it| Some(PerfMap(map.into()).frame(it)?.to_string()));
        let expected = [None, Some("Shop.Old.Run (Shop)"), Some("Shop.Cart.Total (Shop)"), Some("[generated code]")];
        assert_eq!(found, expected.map(|it| it.map(String::from)));
    }
}
