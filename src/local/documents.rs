//! A YAML or JSON file as a flat list of Kubernetes objects.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

const MAX_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
/// What aliases may expand to, in YAML events.
const MAX_ALIASED: usize = 250_000;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    let too_large = "it is larger than the limit of 64 MiB";
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= MAX_BYTES, too_large);
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, too_large);
    let text = String::from_utf8(bytes).map_err(|error| anyhow!("it is not UTF-8 text; save it as UTF-8 ({error})"))?;

    let mut objects = Vec::new();
    for (index, document) in parse(text.trim_start_matches('\u{feff}'))?.into_iter().enumerate() {
        flatten(document, None, &mut objects).map_err(|why| anyhow!("document {}: {why}", index + 1))?;
    }
    Ok(objects)
}

fn parse(text: &str) -> Result<Vec<Value>> {
    // Objects back to back, as jq prints them, are JSON but not YAML. Everything else is YAML.
    let json = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>();
    if let Some(documents) = json.ok().filter(|documents| documents.len() > 1) {
        return Ok(documents);
    }
    // The file's size bounds the plain content; these bound what can grow beyond it.
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_documents: usize::MAX, max_events: usize::MAX, max_nodes: usize::MAX, enforce_alias_anchor_ratio: false },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| anyhow!("it is not valid YAML or JSON: {error}"))
}

/// The items of a typed list such as a PodList carry no kind of their own.
fn flatten(mut document: Value, implied: Option<(&str, &Value)>, objects: &mut Vec<Value>) -> Result<(), String> {
    let kind = document["kind"].as_str().map(str::to_owned);
    match (&mut document, kind, implied) {
        (Value::Null, ..) => {}
        (Value::Array(items), ..) => return items.drain(..).try_for_each(|item| flatten(item, implied, objects)),
        (Value::Object(fields), Some(kind), _) if kind.ends_with("List") && fields.contains_key("items") => {
            let version = fields.remove("apiVersion").unwrap_or_default();
            let implied = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(|kind| (kind, &version));
            return flatten(document["items"].take(), implied, objects);
        }
        (Value::Object(_), Some(_), _) => objects.push(document),
        (Value::Object(fields), None, Some((kind, version))) => {
            fields.extend([("kind".into(), kind.into()), ("apiVersion".into(), version.clone())]);
            objects.push(document);
        }
        (Value::Object(_), None, None) => return Err("kind: missing, so it is not a Kubernetes object".into()),
        _ => return Err("it is not a Kubernetes object".into()),
    }
    Ok(())
}

/// `field:` with nothing after it means the default. Label values are left: to drop one would
/// widen a selector.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields
                .iter_mut()
                .filter(|(key, _)| !matches!(key.as_str(), "matchLabels" | "labels" | "annotations"))
                .for_each(|(_, value)| drop_nulls(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
