//! Reads a list one item at a time.
//!
//! kube reads a list whole, which for 110 pods with 200 KB of annotations each raised the peak of resident memory by
//! 40 MiB, and its `page_size` does not help, as the API server's cache can ignore it.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::client::Body;

use super::transport::within;
use crate::objects::meta::Object;
use crate::remediate::ApiError;

/// A long list may take its time, as long as it keeps coming.
pub const LIST_SILENCE: Duration = Duration::from_secs(30);
/// Several times what etcd stores.
const MAX_OBJECT_BYTES: usize = 16 << 20;
/// Items open inside the list's own braces and the brackets of `items`.
const ITEM_DEPTH: usize = 2;

pub enum Piece {
    Item(Vec<u8>),
    End { resource_version: String },
}

/// The next piece of a body, unless it stays silent for too long.
pub async fn next_chunk(body: &mut Body, silence: Duration) -> Result<Option<Bytes>, ApiError> {
    let frame = within(silence, async { body.frame().await.transpose() }).await?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

pub fn pieces(body: Body) -> impl Stream<Item = Result<Piece, ApiError>> + Send {
    let batches = stream::try_unfold(Some((body, Splitter::default())), |state| async {
        let Some((mut body, mut splitter)) = state else { return Ok::<_, ApiError>(None) };
        Ok(Some(match next_chunk(&mut body, LIST_SILENCE).await? {
            Some(chunk) => (splitter.feed(&chunk)?.into_iter().map(Piece::Item).collect(), Some((body, splitter))),
            None => {
                let Object { metadata, .. }: Object =
                    serde_json::from_slice(&splitter.envelope).map_err(ApiError::unreadable)?;
                (vec![Piece::End { resource_version: metadata.resource_version }], None)
            }
        }))
    });
    batches.map_ok(|pieces: Vec<Piece>| stream::iter(pieces).map(Ok)).try_flatten()
}

#[derive(Default)]
struct Splitter {
    depth: usize,
    /// Whether what is open just above `ITEM_DEPTH` is an array.
    in_array: bool,
    in_string: bool,
    escaped: bool,
    in_item: bool,
    item: Vec<u8>,
    /// The list with its items taken out.
    envelope: Vec<u8>,
}

impl Splitter {
    /// Gives the items that end in this chunk.
    fn feed(&mut self, chunk: &[u8]) -> Result<Vec<Vec<u8>>, ApiError> {
        let mut items = Vec::new();
        let mut start = 0;
        for (at, &byte) in chunk.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' if self.depth == ITEM_DEPTH && self.in_array => {
                    (self.in_item, start, self.depth) = (true, at, self.depth + 1)
                }
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == ITEM_DEPTH {
                        self.in_array = byte == b'[';
                    }
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.in_item && self.depth == ITEM_DEPTH {
                self.in_item = false;
                self.item.extend_from_slice(&chunk[start..=at]);
                items.push(std::mem::take(&mut self.item));
            } else if !self.in_item && (self.depth != ITEM_DEPTH || !self.in_array || byte == b'[') {
                self.envelope.push(byte);
            }
        }
        if self.in_item {
            self.item.extend_from_slice(&chunk[start..]);
        }
        match self.item.len() + self.envelope.len() {
            ..MAX_OBJECT_BYTES => Ok(items),
            _ => Err(ApiError::new("the answer holds an object of over 16 MiB")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = [r#"{"a":"}\"]{\\","b":[{"c":{}}]}"#, "{}"];
        let list = format!(r#"{{"metadata":{{"x":{{}}}},"items":[{}],"kind":"[{{"}}"#, items.join(", "));
        for size in 1..=list.len() {
            let mut splitter = Splitter::default();
            let found: Vec<Vec<u8>> =
                list.as_bytes().chunks(size).flat_map(|chunk| splitter.feed(chunk).unwrap()).collect();
            assert_eq!(found, items.map(str::as_bytes));
            assert_eq!(splitter.envelope, br#"{"metadata":{"x":{}},"items":[],"kind":"[{"}"#);
        }
    }
}
