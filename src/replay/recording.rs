//! Reads a recording, a piece at a time.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;

use super::{EventListener, HistoryEvent};
use crate::model::namespace::Namespace;
use crate::model::observation::{Observation, Traffic};
use crate::model::pod::Uid;
use crate::model::units::{MonoNanos, Nanos, Now};
use crate::replay::delta_codec::DeltaCodec;
use crate::replay::frame::{
    CLOSED, END, Frame, GONE, HEADER, HISTORY, NODE, OBSERVATION, POD, SAMPLES, WAITS, check_header,
};
use crate::replay::recorder::{PodInNamespace, PodRecord};

const PIECE: u64 = 256 << 10;

/// The payload of a `HISTORY` frame, after the pod's UID. Its other fields, and its hot points, mean nothing to the
/// signs.
#[derive(Deserialize)]
struct StoredHistory {
    points: Vec<StoredPoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredPoint {
    at: MonoNanos,
    used_nanos: Nanos,
    hot: bool,
    traffic: Traffic,
}

/// Plays as much as is sound, and says what is wrong with the rest.
pub fn play(mut source: impl Read, listener: EventListener) -> Result<Option<String>> {
    let mut buffer = Vec::new();
    source.by_ref().take(HEADER.len() as u64).read_to_end(&mut buffer)?;
    check_header(&buffer)?;
    let mut offset = buffer.drain(..).len();
    let mut codecs = HashMap::new();
    let mut ended = false;
    while source.by_ref().take(PIECE).read_to_end(&mut buffer)? > 0 {
        let mut rest = &buffer[..];
        loop {
            let at = offset + buffer.len() - rest.len();
            if ended && !rest.is_empty() {
                return Ok(Some(format!("the recording ends at byte {at}; what follows in the file was not replayed")));
            }
            let played = Frame::take(&mut rest).and_then(|frame| {
                frame.map(|frame| play_frame(frame, &mut codecs, listener).context("a record is malformed")).transpose()
            });
            match played {
                Ok(Some(kind)) => ended = kind == END,
                Ok(None) => break,
                Err(why) => {
                    return Ok(Some(format!(
                        "the recording is damaged at byte {at} ({why}), and was replayed up to there"
                    )));
                }
            }
        }
        let used = buffer.len() - rest.len();
        offset += buffer.drain(..used).len();
    }
    Ok((!ended).then(|| format!("the recording is cut short after byte {offset}, and was replayed up to the cut")))
}

fn play_frame(frame: Frame, codecs: &mut HashMap<u64, DeltaCodec>, listener: EventListener) -> Option<u8> {
    let at = Timestamp::from_millisecond(frame.unix_millis.try_into().ok()?).ok()?;
    let entry = match frame.kind {
        NODE => {
            codecs.entry(frame.stream).or_default();
            HistoryEvent::Node(serde_json::from_slice(frame.payload).ok()?)
        }
        POD => {
            let PodRecord { pod, mono_nanos, wall } = serde_json::from_slice(frame.payload).ok()?;
            let PodInNamespace { pod, namespace_labels, in_agents_namespace } = pod;
            let namespace = match (namespace_labels, in_agents_namespace) {
                // An agent that recorded nothing about namespaces did not say which was its own, either.
                (None, false) => Namespace::offline(&pod.namespace, None),
                (labels, has_agents) => Namespace { labels, has_agents },
            };
            codecs.get_mut(&frame.stream)?.put(&pod.uid, pod.containers.len());
            HistoryEvent::Pod(pod, namespace, Now { mono: Duration::from_nanos(mono_nanos), wall })
        }
        GONE => HistoryEvent::Gone(codecs.get_mut(&frame.stream)?.remove(str::from_utf8(frame.payload).ok()?)?),
        WAITS => return codecs.get_mut(&frame.stream)?.decode_waits(frame.payload).map(|()| WAITS),
        SAMPLES => {
            let codec = codecs.get_mut(&frame.stream)?;
            codec.decode(frame.payload)?;
            HistoryEvent::Samples(&codec.pods)
        }
        OBSERVATION => {
            let (uid, observation) = serde_json::from_slice(frame.payload).ok()?;
            listener(frame.stream, at, &HistoryEvent::Observation(uid, &observation));
            return Some(OBSERVATION);
        }
        HISTORY => {
            let (uid, StoredHistory { points }): (Uid, _) = serde_json::from_slice(frame.payload).ok()?;
            for StoredPoint { at: observed, used_nanos, traffic, .. } in points.into_iter().filter(|point| !point.hot) {
                let observation = Observation { at: observed, used_nanos, traffic, ..Observation::default() };
                listener(frame.stream, at, &HistoryEvent::Observation(uid.clone(), &observation));
            }
            return Some(HISTORY);
        }
        CLOSED => {
            codecs.remove(&frame.stream);
            HistoryEvent::Closed
        }
        // A later release may add kinds that an earlier one can do without.
        other => return Some(other),
    };
    listener(frame.stream, at, &entry);
    Some(frame.kind)
}
