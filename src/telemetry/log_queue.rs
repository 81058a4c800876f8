//! Log lines wait here for a thread that writes them to standard error, so that a log that nobody reads stops
//! only that thread.
//!
//! tracing-appender limits its queue by lines, not bytes: at 100 lines it dropped over a third of a burst of 2,000 short
//! ones that were being read, and at 2,000 it held 39 MiB of the 20 kB lines of `tests/binary/log.rs`.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// A line that finds this much waiting is dropped.
const MAX_WAITING_BYTES: usize = 2 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static WAITING_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

/// Takes each write as one whole line.
#[derive(Clone)]
pub struct LogQueue(mpsc::Sender<Vec<u8>>);

impl LogQueue {
    /// If the thread cannot start, every line counts as dropped.
    pub fn start() -> LogQueue {
        let (queue, lines) = mpsc::channel::<Vec<u8>>();
        let write = move || {
            for line in lines {
                if io::stderr().write_all(&line).is_err() {
                    DROPPED_LINES.fetch_add(1, Relaxed);
                }
                WAITING_BYTES.fetch_sub(line.len(), Relaxed);
            }
        };
        if let Err(error) = std::thread::Builder::new().name("log".into()).spawn(write) {
            let _ = writeln!(io::stderr(), "error: cannot start the thread that writes the log: {error}");
        }
        LogQueue(queue)
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let has_room = WAITING_BYTES.fetch_add(line.len(), Relaxed) < MAX_WAITING_BYTES;
        if !has_room || self.0.send(line.to_vec()).is_err() {
            WAITING_BYTES.fetch_sub(line.len(), Relaxed);
            DROPPED_LINES.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Before the process exits: gives the waiting lines a moment to be written.
pub fn flush() {
    let began = Instant::now();
    while WAITING_BYTES.load(Relaxed) > 0 && began.elapsed() < FLUSH_TIMEOUT {
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn dropped_lines() -> u64 {
    DROPPED_LINES.load(Relaxed)
}
