//! The envelope of a recording: a header line, then checksummed frames.
//!
//! A frame is a length, the body and the body's CRC-32, both numbers 32-bit little-endian. A body is a kind, the number
//! of the agent's stream and Unix milliseconds, both LEB128, and a payload. `NODE` begins a stream, `CLOSED` ends one,
//! and `END` says that the file is whole. The payload is a UID for `GONE`, the delta codec's for `SAMPLES` and
//! `WAITS`, none for `CLOSED` and `END`, and otherwise JSON.

use anyhow::{Result, anyhow, bail, ensure};
use flate2::Crc;

pub const HEADER: &[u8] = b"cpu-reaper recording 1\n";
/// Far more than a sample of the fullest node.
pub const MAX_BODY: usize = 16 << 20;

pub const NODE: u8 = b'N';
pub const POD: u8 = b'P';
pub const GONE: u8 = b'G';
pub const SAMPLES: u8 = b'S';
pub const WAITS: u8 = b'W';
pub const OBSERVATION: u8 = b'O';
/// A pod's past, as earlier releases wrote it. It is now written as observations.
pub const HISTORY: u8 = b'H';
pub const CLOSED: u8 = b'C';
pub const END: u8 = b'E';

pub fn check_header(header: &[u8]) -> Result<()> {
    match header.strip_prefix(&HEADER[..HEADER.len() - 2]) {
        _ if header == HEADER => Ok(()),
        _ if header.is_empty() => bail!("it is empty"),
        _ if HEADER.starts_with(header) => bail!("it is cut short before its first record"),
        Some(b"1\r") => bail!("its line ends were changed; copy it as a binary file"),
        Some(_) => bail!("its format is newer than this release reads; upgrade cpu-reaper"),
        None if header.starts_with(&[0x1f, 0x8b]) => bail!("it is compressed; run gunzip on it first"),
        None => bail!("it is not a cpu-reaper recording"),
    }
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub kind: u8,
    pub stream: u64,
    pub unix_millis: u64,
    pub payload: &'a [u8],
}

fn checksum(body: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    crc.update(body);
    crc.sum().to_le_bytes()
}

impl<'a> Frame<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0, 0, 0, 0, self.kind]);
        put(out, self.stream);
        put(out, self.unix_millis);
        out.extend(self.payload);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
        out.extend(checksum(&out[start + 4..]));
    }

    /// Takes the first frame off `bytes`, if it is all there.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Option<Frame<'a>>> {
        let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        ensure!(length <= MAX_BODY, "a record is over the limit of 16 MiB");
        let Some((body, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        let Some((sum, rest)) = rest.split_first_chunk() else { return Ok(None) };
        ensure!(*sum == checksum(body), "a record fails its checksum");
        let read = || {
            let (kind, mut payload) = body.split_first()?;
            Some(Frame { kind: *kind, stream: take(&mut payload)?, unix_millis: take(&mut payload)?, payload })
        };
        let frame = read().ok_or_else(|| anyhow!("a record is malformed"))?;
        *bytes = rest;
        Ok(Some(frame))
    }
}

/// Appends a LEB128 number.
pub fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
