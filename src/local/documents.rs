//! A YAML or JSON file as a flat list of Kubernetes objects, read as kubectl reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::object::Object;
use super::raw::{self, Raw};
use super::transcode::{Documents, Entries, Json, MAX_DEPTH, too_deep};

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
    pub fn objects(&self, each: &mut dyn FnMut(Object)) -> Result<(), String> {
        objects(&self.text, each)
            .map_err(|why| if self.is_utf8 { why } else { format!("{why}; the file is not UTF-8 text") })
    }

    /// Names the first character outside a comment that looks like a space or like nothing, and is neither to YAML.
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

fn objects(text: &str, each: &mut dyn FnMut(Object)) -> Result<(), String> {
    let mut documents = |json, as_written| {
        raw::values(json).zip(raw::values(as_written)).zip(1..).try_for_each(|((json, as_written), number)| {
            flatten(json, as_written, None, each).map_err(|why| format!("document {number}: {why}"))
        })
    };
    // JSON allows what YAML does not: objects back to back, as jq prints them, and some control characters.
    match serde_json::Deserializer::from_str(text).into_iter::<Entries>().find_map(Result::err) {
        None => return documents(text, text),
        Some(error) if error.is_data() => return Err(format!("it is not valid input: {error}")),
        Some(_) => {}
    }
    let mut options = kubectl_options();
    options.merge_keys = MergeKeyPolicy::AsOrdinary;
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    let as_written = yaml_to_json::<true>(text, options)?;
    let json = yaml_to_json::<false>(text, kubectl_options())?;
    documents(&json, &as_written)
}

fn yaml_to_json<const AS_WRITTEN: bool>(text: &str, options: Options) -> Result<String, String> {
    let documents = serde_saphyr::from_str_multiple_with_options::<Json<AS_WRITTEN>, Documents>(text, options);
    documents.map(|Documents(json)| json).map_err(|error| cause(&error))
}

fn kubectl_options() -> Options {
    let any = usize::MAX;
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        // The last one wins when the JSON is read.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // kubectl reads YAML 1.1, in which 0120 is 80. A commit's hash such as 12e4567 is text to it.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // The file's size bounds the plain content; these bound what can grow beyond it.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH, flow_nesting_limit: any, max_documents: any, max_events: any, max_nodes: any,
            max_aliases: any, max_anchors: any, max_merge_keys: any, enforce_alias_anchor_ratio: false
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
    }
}

fn cause(error: &Error) -> String {
    let limit = match error {
        Error::AliasError { error, .. } => return cause(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            too_deep()
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            format!("its anchors and aliases expand past the limit of {MAX_ALIASED} nodes or 64 MiB")
        }
        _ => return format!("it is not valid YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)),
    };
    let line = error.location().map(|location| format!(", at line {}", location.line())).unwrap_or_default();
    format!("it is not valid input: {limit}{line}")
}

/// The kind and apiVersion of a typed list's items. Those of a PodList carry none of their own.
type Implied<'a> = Option<(&'a str, &'a str)>;

/// Takes the objects out of a document's lists.
fn flatten(json: Raw, as_written: Raw, implied: Implied, each: &mut dyn FnMut(Object)) -> Result<(), &'static str> {
    if let Some(mut items) = json.items() {
        let mut written = as_written.items().into_iter().flatten();
        return items.try_for_each(|item| flatten(item, written.next().unwrap_or(item), implied, each));
    }
    if !json.is_map() {
        return if json.is_null() { Ok(()) } else { Err("it is not a Kubernetes object") };
    }
    let [kind, version, items] = json.fields(["kind", "apiVersion", "items"]);
    let [kind, version] = [kind, version].map(|field| field.and_then(Raw::parse::<String>));
    let version = version.unwrap_or_default();
    let own = kind.as_deref().map(|kind| (kind, version.as_str()));
    let (kind, api_version) = own.or(implied).ok_or("kind: missing, so it is not a Kubernetes object")?;
    match items.zip(kind.strip_suffix("List").filter(|_| own.is_some())) {
        Some((items, kind)) => {
            let [written] = as_written.fields(["items"]);
            flatten(items, written.unwrap_or(items), (!kind.is_empty()).then_some((kind, api_version)), each)?;
        }
        None => each(Object { kind, api_version, json, as_written }),
    }
    Ok(())
}
