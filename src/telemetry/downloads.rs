//! The pages that are on their way to clients, and the bound on the memory that they hold.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::io::{self, Read};
use std::rc::{Rc, Weak};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::Notify;

use super::page::GzippedPage;

/// Past this, the client that has gone longest without reading is disconnected. There is room for every connection
/// to share one page of a usual size.
const MAX_HELD_BYTES: usize = 9 << 20;
const CHUNK_BYTES: usize = 8 << 10;
/// The chunks that wait in a connection's buffer.
const BUFFERED_BYTES: usize = 3 * CHUNK_BYTES;
/// For a client that does not take gzip.
const DECODER_BYTES: usize = 44 << 10;

struct Download {
    page: Rc<GzippedPage>,
    own_bytes: usize,
    last_read: Cell<Instant>,
    disconnect: Rc<Notify>,
}

#[derive(Default)]
pub struct Downloads(RefCell<Vec<Weak<Download>>>);

impl Downloads {
    /// Gives the page in chunks. `disconnect` is notified if the client has to make room for later ones.
    pub fn start(
        &self,
        page: Rc<GzippedPage>,
        gzip: bool,
        disconnect: Rc<Notify>,
    ) -> impl Iterator<Item = io::Result<Bytes>> + use<> {
        let mut reader = page.open(gzip);
        let own_bytes = BUFFERED_BYTES + if gzip { 0 } else { DECODER_BYTES };
        let download = Rc::new(Download { page, own_bytes, last_read: Cell::new(Instant::now()), disconnect });
        self.admit(&download);
        std::iter::from_fn(move || {
            download.last_read.set(Instant::now());
            // A copy, as a slice would keep the whole page for as long as it is in the connection's buffer.
            let mut chunk = vec![0; CHUNK_BYTES];
            match reader.read(&mut chunk) {
                Ok(0) => None,
                read => Some(read.map(|length| Bytes::from(chunk).slice(..length))),
            }
        })
    }

    fn admit(&self, new: &Rc<Download>) {
        let mut open: Vec<Rc<Download>> = self.0.take().iter().filter_map(Weak::upgrade).collect();
        open.sort_by_key(|download| download.last_read.get());
        open.push(new.clone());
        while open.len() > 1 && held_bytes(&open) > MAX_HELD_BYTES {
            open.remove(0).disconnect.notify_one();
        }
        self.0.replace(open.iter().map(Rc::downgrade).collect());
    }
}

fn held_bytes(downloads: &[Rc<Download>]) -> usize {
    let mut counted = HashSet::new();
    let mut page_bytes = |page: &Rc<GzippedPage>| if counted.insert(Rc::as_ptr(page)) { page.length(true) } else { 0 };
    downloads.iter().map(|download| download.own_bytes + page_bytes(&download.page)).sum()
}
