//! A long answer. It is compressed as it is written, and all who ask for it share that one copy.

use std::io::{self, BufWriter, Read, Write};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

/// Gzipped.
pub struct GzippedPage(Bytes);

impl GzippedPage {
    pub fn new(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<GzippedPage> {
        let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        write(&mut writer)?;
        Ok(GzippedPage(writer.into_inner()?.finish()?.into_boxed_slice().into()))
    }

    pub fn length(&self, gzip: bool) -> usize {
        // The last four bytes of gzip are the length of the plain text.
        if gzip { self.0.len() } else { self.0.slice(self.0.len() - 4..).get_u32_le() as usize }
    }

    pub fn open(&self, gzip: bool) -> Box<dyn Read> {
        let stored = self.0.clone().reader();
        if gzip { Box::new(stored) } else { Box::new(GzDecoder::new(stored)) }
    }
}
