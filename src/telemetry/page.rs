//! A long answer. It is compressed as it is written, and all who ask for it share that one copy.

use std::io::{self, BufWriter, Read, Write};

use bytes::{Buf, Bytes};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

pub struct Page {
    gzipped: Bytes,
    plain_length: usize,
}

impl Page {
    pub fn new(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Page> {
        let mut writer = BufWriter::new(Counted(GzEncoder::new(Vec::new(), Compression::fast()), 0));
        write(&mut writer)?;
        let Counted(encoder, plain_length) = writer.into_inner()?;
        Ok(Page { gzipped: encoder.finish()?.into_boxed_slice().into(), plain_length })
    }

    pub fn length(&self, gzip: bool) -> usize {
        if gzip { self.gzipped.len() } else { self.plain_length }
    }

    pub fn open(&self, gzip: bool) -> Box<dyn Read> {
        let stored = self.gzipped.clone().reader();
        if gzip { Box::new(stored) } else { Box::new(GzDecoder::new(stored)) }
    }
}

/// A writer, and how many bytes it has taken.
struct Counted<W>(W, usize);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|taken| self.1 += taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
