//! Merges agents' streams into one recording. Frames are dated as they arrive, on one clock, so
//! that the file is in order of time whatever the nodes' clocks say.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::NodeFacts;
use crate::detect::detector::max_gap;
use crate::replay::frame::{CLOSED, END, Frame, HEADER, NODE, SAMPLES, check_header};

pub struct Collector<W> {
    out: RefCell<W>,
    began: (Timestamp, Instant),
    streams: Cell<u64>,
    pub samples: Cell<u64>,
    pub bytes: Cell<u64>,
}

/// One connection to one agent.
#[derive(Default)]
pub struct Stream {
    number: u64,
    unread: Vec<u8>,
    greeted: bool,
    node: NodeFacts,
    /// The agent has sent all that was asked for.
    pub complete: bool,
}

impl Stream {
    /// How long its agent can be silent and still be sampling.
    pub fn max_silence(&self) -> Duration {
        max_gap(self.node.interval())
    }
}

impl<W: Write> Collector<W> {
    pub fn new(out: W) -> io::Result<Collector<W>> {
        let (streams, samples, bytes) = Default::default();
        let collector =
            Collector { out: RefCell::new(out), began: (Timestamp::now(), Instant::now()), streams, samples, bytes };
        collector.write(HEADER)?;
        Ok(collector)
    }

    pub fn open(&self) -> Stream {
        Stream { number: self.streams.replace(self.streams.get() + 1), ..Stream::default() }
    }

    /// The outer error is the file's, the inner one the agent's.
    pub fn feed(&self, stream: &mut Stream, chunk: &[u8]) -> io::Result<Result<()>> {
        let mut out = Vec::new();
        let sound = self.reframe(stream, chunk, &mut out);
        self.write(&out).map(|()| sound)
    }

    fn reframe(&self, stream: &mut Stream, chunk: &[u8], out: &mut Vec<u8>) -> Result<()> {
        stream.unread.extend(chunk);
        let mut rest = &stream.unread[..];
        if !stream.greeted {
            let Some(header) = rest.split_off(..HEADER.len()) else { return Ok(()) };
            check_header(header)?;
            stream.greeted = true;
        }
        while let Some(frame) = Frame::take(&mut rest)? {
            if frame.kind == NODE {
                stream.node = serde_json::from_slice(frame.payload)?;
            }
            stream.complete = frame.kind == END;
            if !stream.complete {
                self.samples.update(|count| count + u64::from(frame.kind == SAMPLES));
                self.frame(frame.kind, stream.number, frame.payload, out);
            }
        }
        stream.unread = rest.to_vec();
        Ok(())
    }

    /// Notes that a stream broke off.
    pub fn close(&self, stream: &Stream) -> io::Result<()> {
        if stream.greeted { self.mark(CLOSED, stream.number) } else { Ok(()) }
    }

    pub fn finish(&self) -> io::Result<()> {
        self.mark(END, 0)
    }

    fn mark(&self, kind: u8, stream: u64) -> io::Result<()> {
        let mut out = Vec::new();
        self.frame(kind, stream, &[], &mut out);
        self.write(&out)
    }

    fn frame(&self, kind: u8, stream: u64, payload: &[u8], out: &mut Vec<u8>) {
        let unix_millis = self.began.0.as_millisecond().unsigned_abs() + self.began.1.elapsed().as_millis() as u64;
        Frame { kind, stream, unix_millis, payload }.write(out);
    }

    /// Unbuffered, so that a recorder that is killed leaves all that it had.
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.bytes.update(|count| count + bytes.len() as u64);
        self.out.borrow_mut().write_all(bytes)
    }
}
