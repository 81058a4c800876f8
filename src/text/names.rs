//! Pieces of the names of Leases, Events and reports.

/// FNV-1a. Lease names rest on it, so it can never change.
pub fn digest(parts: &[&str]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// A short stand-in for a UID or a node name in shared state.
pub fn tag(text: &str) -> String {
    format!("{:012x}", digest(&[text]) >> 16)
}

/// The start of `name` as a piece of an object's name: lower-case letters, digits and dashes.
pub fn slug(name: &str, most: usize) -> String {
    let tame = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    name.chars().take(most).map(tame).collect()
}
