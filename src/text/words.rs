//! Counts, lists, times and rates as people read them.

/// `1 pod` or `2 pods`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// `a, b, c and 7 more`.
pub fn first_few(items: &[impl AsRef<str>]) -> String {
    let (shown, rest) = items.split_at(items.len().min(3));
    let shown = Vec::from_iter(shown.iter().map(AsRef::as_ref)).join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}

/// `45s`, `2m5s` or `3h10m`.
pub fn span(seconds: f64) -> String {
    let total = seconds.round() as u64;
    let (large, unit, small, small_unit) = match total {
        0..60 => (total, 's', 0, ' '),
        60..3600 => (total / 60, 'm', total % 60, 's'),
        _ => (total / 3600, 'h', total % 3600 / 60, 'm'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    }
}

/// `512 B/s`, `41 kB/s` or `3.2 MB/s`.
pub fn byte_rate(bytes_per_second: u64) -> String {
    match bytes_per_second {
        0..10_000 => format!("{bytes_per_second} B/s"),
        10_000..1_000_000 => format!("{} kB/s", bytes_per_second / 1000),
        _ => format!("{:.1} MB/s", bytes_per_second as f64 / 1e6),
    }
}
