//! A YAML or JSON file as a flat list of Kubernetes objects, read as kubectl reads it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Deserializer, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::object::ObjectInFile;
use crate::model::limits::Size;
use crate::objects::bounded::{MAX_OF_OBJECT, Tree};

const MAX_BYTES: usize = 64 << 20;
/// What aliases may expand to, in YAML events.
const MAX_ALIASED: usize = 250_000;

/// A file's text.
pub struct Text {
    text: String,
    is_utf8: bool,
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Text> {
    let too_large = "it is larger than the limit of 64 MiB";
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= MAX_BYTES as u64, too_large);
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, too_large);
    // Like kubectl, this follows a byte order mark, and replaces the bytes that are not valid.
    let (text, encoding, replaced) = encoding_rs::UTF_8.decode(&bytes);
    let is_utf8 = encoding == encoding_rs::UTF_8 && !replaced && !text.contains('\0');
    // Files that were saved with a mark and then joined have one at the start of each part.
    Ok(Text { text: text.replace("\n\u{feff}", "\n"), is_utf8 })
}

impl Text {
    /// Calls `each` for every object, in order.
    pub fn objects(&self, each: &mut dyn FnMut(ObjectInFile)) -> Result<(), String> {
        objects(&self.text, each)
            .map_err(|why| if self.is_utf8 { why } else { format!("{why}; the file is not UTF-8 text") })
    }

    /// Names the first character outside a comment that is invisible or looks like a space, and that YAML reads as text.
    pub fn invisible_character(&self) -> Option<String> {
        self.text.lines().zip(1..).find_map(|(line, number)| {
            let mut named = line.chars().take_while(|c| *c != '#').filter_map(|c| match c {
                '\u{a0}' | '\u{2007}' | '\u{202f}' => Some((c, "a no-break space")),
                '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => Some((c, "an invisible character")),
                _ => (c.is_whitespace() && !c.is_ascii()).then_some((c, "an unusual space")),
            });
            let (character, name) = named.next()?;
            Some(format!(
                "line {number} has {name} (U+{:04X}), which YAML does not read as a space",
                u32::from(character)
            ))
        })
    }
}

/// A file's documents as JSON.
#[derive(Default)]
struct Documents {
    /// One `[value, size, range of its items]` after another.
    heads: String,
    items: String,
}

impl Extend<Tree> for Documents {
    fn extend<I: IntoIterator<Item = Tree>>(&mut self, documents: I) {
        for Tree { value, size, items } in documents {
            self.heads +=
                &serde_json::json!([value, size, self.items.len()..self.items.len() + items.len()]).to_string();
            self.items += &items;
        }
    }
}

fn objects(text: &str, each: &mut dyn FnMut(ObjectInFile)) -> Result<(), String> {
    // JSON allows what YAML does not: objects back to back, as jq prints them, and some control characters.
    let mut documents = Documents::default();
    let as_json =
        Deserializer::from_str(text).into_iter().try_for_each(|tree| tree.map(|tree| documents.extend([tree])));
    match as_json {
        Ok(()) => {}
        Err(error) if error.is_data() => return Err(format!("it is not valid input: {error}")),
        Err(_) => {
            let read = |text: &str, non_finite| {
                serde_saphyr::from_str_multiple_with_options::<Tree, _>(text, kubectl_options(non_finite))
            };
            documents = match read(text, NonFiniteFloatPolicy::Reject) {
                Err(error) if is_non_finite(&error) => read(&quote_overflows(text), NonFiniteFloatPolicy::PassThrough),
                read => read,
            }
            .map_err(|error| cause(&error))?;
        }
    }
    for (document, number) in Deserializer::from_str(&documents.heads).into_iter().zip(1..) {
        let (value, size, items): (Value, Size, Range<usize>) = document.map_err(|error| error.to_string())?;
        flatten(value, size, &documents.items[items], None, each).map_err(|why| format!("document {number}: {why}"))?;
    }
    Ok(())
}

fn is_non_finite(error: &Error) -> bool {
    match error {
        Error::AliasError { error, .. } => is_non_finite(error),
        _ => matches!(error, Error::NonFiniteFloat { .. }),
    }
}

/// kubectl reads a number that is too large for a float as text, such as the commit hash `48e7153`. The YAML library
/// reads it as infinity, and does not give its text.
fn quote_overflows(text: &str) -> String {
    let overflows =
        |value: &str| value.ends_with(|c: char| c.is_ascii_digit()) && value.parse().is_ok_and(f64::is_infinite);
    let (mut quoted, mut copied) = (String::new(), 0);
    let options = granit_parser::options! { emit_comments: false };
    for (event, span) in Parser::new_from_str_with_options(text, options).map_while(Result::ok) {
        if let Event::Scalar(value, ScalarStyle::Plain, _, None) = event
            && overflows(&value)
            && let Some(range) = span.byte_range()
            && let Some(before) = text.get(copied..range.start)
        {
            quoted.extend([before, "'", &value, "'"]);
            copied = range.end;
        }
    }
    quoted + text.get(copied..).unwrap_or_default()
}

fn kubectl_options(non_finite: NonFiniteFloatPolicy) -> Options {
    let any = usize::MAX;
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        // `Tree` deals with these two.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: non_finite,
        // kubectl reads YAML 1.1, in which 0120 is 80.
        legacy_octal_numbers: true,
        // The file's size bounds the plain content; these bound what can grow beyond it.
        budget: serde_saphyr::budget! {
            max_depth: any, flow_nesting_limit: any, max_documents: any, max_events: any, max_nodes: any,
            max_aliases: any, max_anchors: any, max_merge_keys: any, enforce_alias_anchor_ratio: false
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            format!("it is not valid input: its aliases expand past the limit of {MAX_ALIASED} nodes or 64 MiB")
        }
        _ => format!("it is not valid YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    }
}

/// Takes the objects out of a document's lists. `items` are as in [`Tree`]. `implied` is the kind and apiVersion of the
/// items of a typed list such as a PodList, which carry none of their own.
fn flatten(
    mut value: Value,
    size: Size,
    items: &str,
    implied: Option<[&str; 2]>,
    each: &mut dyn FnMut(ObjectInFile),
) -> Result<(), String> {
    let [kind, version] = ["kind", "apiVersion"].map(|field| value[field].as_str().map(str::to_owned));
    let (list, implied) = match kind.as_deref().and_then(|kind| kind.strip_suffix("List")) {
        Some("") if value.get("items").is_some() => (value["items"].take(), None),
        Some(kind) if value.get("items").is_some() => {
            (value["items"].take(), Some([kind, version.as_deref().unwrap_or_default()]))
        }
        _ if value.is_object() => {
            if kind.is_none() {
                let implied = implied.ok_or("kind: missing, so it is not a Kubernetes object")?;
                [value["kind"], value["apiVersion"]] = implied.map(Value::from);
            }
            each(ObjectInFile { written: value, size });
            return Ok(());
        }
        _ => (value, implied),
    };
    let inner: Option<Vec<Value>> = serde_json::from_value(list).map_err(|_| "it is not a Kubernetes object")?;
    if let Some(limit) = size.exceeds(MAX_OF_OBJECT) {
        return Err(format!("a nested list, or what a list has besides its items, is over the limit of {limit}"));
    }
    inner.into_iter().flatten().try_for_each(|item| flatten(item, size, "", implied, each))?;
    Deserializer::from_str(items).into_iter().try_for_each(|item| {
        let (item, size) = item.map_err(|error| error.to_string())?;
        flatten(item, size, "", implied, each)
    })
}
