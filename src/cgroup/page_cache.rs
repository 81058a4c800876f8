//! How much of its files a container has in memory. It grows while the container writes.
//!
//! cgroups-rs reports a counter that it cannot read as 0, which would hide a container that writes.

use std::path::Path;

use super::error::ReadError;
use crate::model::observation::PageCache;

/// `path` is that of a `memory.stat`. There is none where the memory controller is not enabled.
pub fn read_page_cache(path: &Path, container: usize) -> Result<Option<PageCache>, ReadError> {
    let text = std::fs::read_to_string(path).map_err(|cause| ReadError::new(path.into(), cause));
    let Some(text) = ReadError::optional(text)? else { return Ok(None) };
    let value = |v1: &str, v2: &str| {
        let (_, value) =
            text.lines().filter_map(|line| line.split_once(' ')).find(|(key, _)| [v1, v2].contains(key))?;
        value.parse().ok()
    };
    match value("total_cache", "file").zip(value("total_dirty", "file_dirty")) {
        Some((bytes, dirty_bytes)) => Ok(Some(PageCache { container, bytes, dirty_bytes })),
        None => Err(ReadError::malformed(path.into(), text.lines().next().unwrap_or_default())),
    }
}
