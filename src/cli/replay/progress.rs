//! How far a replay has got, on standard error.

use std::fs::File;
use std::io::{IsTerminal, Read, Result, Write, stderr};

struct Progress {
    task: &'static str,
    is_terminal: bool,
    percent: u32,
}

impl Progress {
    fn new(task: &'static str) -> Progress {
        Progress { task, is_terminal: stderr().is_terminal(), percent: 0 }
    }

    /// Takes the share that is done.
    fn show(&mut self, done: f64) {
        let percent = (done.min(1.0) * 100.0) as u32;
        // In a log, a line for each tenth is plenty.
        let step = if self.is_terminal { 1 } else { 10 };
        if percent / step > self.percent / step {
            self.percent = percent;
            let end = if self.is_terminal { '\r' } else { '\n' };
            let _ = write!(stderr(), "{}: {percent}%{end}", self.task);
        }
    }
}

/// Whatever comes next, an error too, gets a line of its own.
impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal && self.percent > 0 {
            let _ = writeln!(stderr());
        }
    }
}

/// A function that shows the share of `task` that is done.
pub fn of(task: &'static str) -> impl FnMut(f64) {
    let mut progress = Progress::new(task);
    move |done| progress.show(done)
}

struct ProgressReader<'a> {
    file: &'a File,
    /// In bytes. A pipe's size is 0.
    size: u64,
    done: u64,
    progress: Progress,
}

/// A recording that shows on a terminal how much of it has been read.
pub fn reading(file: &File) -> impl Read {
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    ProgressReader { file, size, done: 0, progress: Progress::new("reading the recording") }
}

impl Read for ProgressReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let length = self.file.read(buffer)?;
        self.done += length as u64;
        if self.progress.is_terminal && self.size > 0 {
            self.progress.show(self.done as f64 / self.size as f64);
        }
        Ok(length)
    }
}
