//! The API server's rules for names and labels.

/// Whether `text` has letters or digits at both ends, and only those or `inner` between them.
fn is_word(text: &str, inner: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.chars().all(|c| edge(c) || inner.contains(c))
}

/// The form of most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && !text.contains(char::is_uppercase) && text.split('.').all(|part| is_word(part, "-"))
}

/// The form of a namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

pub fn check_label_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let valid = prefix.is_none_or(is_dns_subdomain) && name.len() <= 63 && is_word(name, "-_.");
    if valid { Ok(()) } else { Err(format!("{key:?} is not a valid label key")) }
}

pub fn check_label_value(value: &str) -> Result<(), String> {
    let valid = value.is_empty() || value.len() <= 63 && is_word(value, "-_.");
    if valid { Ok(()) } else { Err(format!("{value:?} is not a valid label value")) }
}
