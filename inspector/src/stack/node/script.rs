//! A position in a script as a file and a line. A source map leads on to the file that the owner wrote.

use std::collections::HashMap;
use std::fs::File;

use sourcemap::DecodedMap;

use super::code::Place;
use super::heap::{Heap, Object};
use crate::stack::frame::Frame;

/// These keep a look within its memory. A larger script gives no lines.
const MAX_SOURCE_UNITS: usize = 12 << 20;
const MAX_MAP_BYTES: u64 = 8 << 20;
const INLINE_MAP: &str = "//# sourceMappingURL=data:";

struct Script {
    path: String,
    /// The position after each line break. None if its source could not be read.
    line_starts: Option<Vec<u32>>,
    map: SourceMap,
}

enum SourceMap {
    Absent,
    Read(Box<DecodedMap>),
    /// The script's own lines would be taken for those of the owner's file, if that has the same name.
    InlineAndUnreadable,
}

pub struct Scripts<'a> {
    heap: &'a Heap<'a>,
    scripts: HashMap<Object, Script>,
}

impl<'a> Scripts<'a> {
    pub fn new(heap: &'a Heap<'a>) -> Scripts<'a> {
        Scripts { heap, scripts: HashMap::new() }
    }

    pub fn frame(&mut self, Place { function, position, .. }: &Place) -> Option<Frame> {
        let heap = self.heap;
        let name = heap.function_name(*function);
        let script = heap.named_field(*function, "SharedFunctionInfo__script").and_then(|it| heap.as_a(it, "Script"));
        let Some(script) = script else { return Some(Frame::built_in(&name?)) };
        let name = name.unwrap_or_else(|| "(anonymous)".into());
        let Script { path, line_starts, map } = self.scripts.entry(script).or_insert_with(|| read_script(heap, script));
        // Both count from 0.
        let line_and_column = line_starts.as_ref().zip(*position).map(|(starts, position)| {
            let line = starts.partition_point(|start| *start <= position);
            (line as u32, position - line.checked_sub(1).map_or(0, |before| starts[before]))
        });
        let (path, line) = match (&*map, line_and_column) {
            (SourceMap::Read(map), Some((line, column))) => {
                let token = map.lookup_token(line, column).filter(|token| token.get_dst_line() == line);
                let original = token.and_then(|token| Some((token.get_source()?, Some(token.get_src_line()))));
                original.unwrap_or((path, None))
            }
            (SourceMap::InlineAndUnreadable, _) => (&**path, None),
            (_, found) => (&**path, found.map(|(line, _)| line)),
        };
        let frame = Frame::new(&name, path, line.map(|line| line.saturating_add(1)));
        Some(if path.starts_with("node:") { frame.of_runtime_if(true).with_file(path) } else { frame })
    }
}

fn read_script(heap: &Heap, script: Object) -> Script {
    let name = heap.named_field(script, "Script__name__").and_then(|name| heap.name(name));
    // A module that was made from a `data:` URL has all of its text as its name.
    let name = name.filter(|name| !name.starts_with("data:")).unwrap_or_else(|| "[eval]".into());
    let path = name.strip_prefix("file://").unwrap_or(&name).to_owned();
    let source = heap.named_field(script, "Script__source__").and_then(|source| heap.text(source, MAX_SOURCE_UNITS));
    let line_starts = source.as_ref().map(|source| {
        let ends_line = |(at, unit): &(usize, &u16)| match char::from_u32((**unit).into()) {
            Some('\r') => source.get(at + 1) != Some(&b'\n'.into()),
            character => matches!(character, Some('\n' | '\u{2028}' | '\u{2029}')),
        };
        Vec::from_iter(source.iter().enumerate().filter(ends_line).map(|(at, _)| at as u32 + 1))
    });
    // A dependency's own source is not worth the memory.
    let is_own = !path.starts_with("node:") && !path.contains("/node_modules/");
    let inline = source.filter(|_| is_own).and_then(|source| inline_map(&source));
    let beside =
        || is_own.then(|| map_beside(heap, &path)).flatten().map(Box::new).map_or(SourceMap::Absent, SourceMap::Read);
    Script { map: inline.unwrap_or_else(beside), path, line_starts }
}

/// Loaders such as tsx and ts-node compile a file in memory, and put its map in the last line.
fn inline_map(source: &[u16]) -> Option<SourceMap> {
    let last_line =
        String::from_utf16_lossy(source.rsplit(|unit| *unit == u16::from(b'\n')).find(|line| !line.is_empty())?);
    let (_, encoded) = last_line.strip_prefix(INLINE_MAP)?.split_once("base64,")?;
    let url =
        (encoded.len() as u64 <= MAX_MAP_BYTES).then(|| format!("data:application/json;base64,{}", encoded.trim_end()));
    Some(
        url.and_then(|url| sourcemap::decode_data_url(&url).ok().map(Box::new))
            .map_or(SourceMap::InlineAndUnreadable, SourceMap::Read),
    )
}

fn map_beside(heap: &Heap, path: &str) -> Option<DecodedMap> {
    let file = File::open(heap.process.path(&format!("root/{path}.map"))).ok()?;
    file.metadata().ok().filter(|it| it.len() <= MAX_MAP_BYTES)?;
    sourcemap::decode(std::io::BufReader::new(file)).ok()
}
