//! A YAML or JSON file as a flat list of Kubernetes objects, read as kubectl reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::ambiguity::{Ambiguity, Keys};

const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;
/// What aliases may expand to, in YAML events.
const MAX_ALIASED: usize = 250_000;

pub struct Object {
    pub value: Value,
    /// The first field that could be read in two ways, and why.
    pub ambiguity: Option<String>,
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<Object>> {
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
    objects(&text).map_err(|why| if is_utf8 { anyhow!(why) } else { anyhow!("{why}; the file is not UTF-8 text") })
}

fn objects(text: &str) -> Result<Vec<Object>, String> {
    let documents: Vec<Value> = parse(text, kubectl_options())?;
    // The JSON parser has a looser limit of its own.
    if documents.iter().any(|document| depth(document) > MAX_DEPTH) {
        return Err(format!("it is not valid input: {}", too_deep()));
    }
    let mut as_written = kubectl_options();
    as_written.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    as_written.merge_keys = MergeKeyPolicy::AsOrdinary;
    as_written.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    let keys: Vec<Keys> = parse(text, as_written)?;
    let mut objects = Vec::new();
    for (index, (document, keys)) in documents.into_iter().zip(keys).enumerate() {
        let mut list = Flattener { ambiguities: keys.ambiguities, path: Vec::new(), objects: &mut objects };
        list.add(document, None).map_err(|why| format!("document {}: {why}", index + 1))?;
    }
    Ok(objects)
}

fn parse<T: DeserializeOwned>(text: &str, options: Options) -> Result<Vec<T>, String> {
    // JSON allows what YAML does not: objects back to back, as jq prints them, and some control characters.
    if let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(documents);
    }
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| cause(&error))
}

fn kubectl_options() -> Options {
    let any = usize::MAX;
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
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

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn too_deep() -> String {
    format!("it nests deeper than the limit of {MAX_DEPTH} levels")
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

/// Takes the objects out of one document's lists.
struct Flattener<'a> {
    ambiguities: Vec<Ambiguity>,
    /// From the document to the value in hand.
    path: Vec<String>,
    objects: &'a mut Vec<Object>,
}

impl Flattener<'_> {
    /// The items of a typed list such as a PodList carry no kind of their own, so it is `implied`.
    fn add(&mut self, mut value: Value, implied: Option<(&str, &Value)>) -> Result<(), String> {
        let kind = value["kind"].as_str().map(str::to_owned);
        match (&mut value, kind, implied) {
            (Value::Null, ..) => {}
            (Value::Array(items), ..) => {
                for (index, item) in items.drain(..).enumerate() {
                    self.add_below(index.to_string(), item, implied)?;
                }
            }
            (Value::Object(fields), Some(kind), _) if kind.ends_with("List") && fields.contains_key("items") => {
                let version = fields.remove("apiVersion").unwrap_or_default();
                let implied = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(|kind| (kind, &version));
                self.add_below("items".into(), value["items"].take(), implied)?;
            }
            (Value::Object(_), Some(_), _) => self.push(value),
            (Value::Object(fields), None, Some((kind, version))) => {
                fields.extend([("kind".into(), kind.into()), ("apiVersion".into(), version.clone())]);
                self.push(value);
            }
            (Value::Object(_), None, None) => return Err("kind: missing, so it is not a Kubernetes object".into()),
            _ => return Err("it is not a Kubernetes object".into()),
        }
        Ok(())
    }

    fn add_below(&mut self, place: String, value: Value, implied: Option<(&str, &Value)>) -> Result<(), String> {
        self.path.push(place);
        self.add(value, implied)?;
        self.path.pop();
        Ok(())
    }

    fn push(&mut self, value: Value) {
        let ambiguity = self.ambiguities.iter().find_map(|ambiguity| ambiguity.within(&value, &self.path));
        self.objects.push(Object { value, ambiguity });
    }
}

/// Does what kubectl does before the API server sees an object: `90.0` becomes `90`, and `field:`
/// with nothing after it is dropped.
pub fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(normalize);
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
