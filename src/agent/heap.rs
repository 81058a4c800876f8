//! Keeps the agent's resident memory close to what it uses.

use std::time::Duration;

const BETWEEN_TRIMS: Duration = Duration::from_secs(60);

/// glibc shrinks a heap only from its end, so by itself it would keep the memory of the largest burst so far.
pub async fn give_back_free_pages() -> ! {
    loop {
        tokio::time::sleep(BETWEEN_TRIMS).await;
        // SAFETY: it takes no pointer, and any thread may call it.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
