//! Prometheus's text format, written straight from the figures. A client library would build and
//! sort a struct for every series first, which costs more than the sampling does.

use std::time::Duration;

const BOUNDS: [(u64, &str); 7] =
    [(1, "0.001"), (5, "0.005"), (20, "0.02"), (50, "0.05"), (250, "0.25"), (1000, "1"), (u64::MAX, "+Inf")];

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    counts: [u64; BOUNDS.len()],
    sum: Duration,
}

impl Histogram {
    pub fn observe(&mut self, value: Duration) {
        let bucket = BOUNDS.iter().position(|(millis, _)| value <= Duration::from_millis(*millis));
        self.counts[bucket.unwrap_or(BOUNDS.len() - 1)] += 1;
        self.sum += value;
    }
}

/// A number as whole units and billionths, which prints far faster than a float.
#[derive(Clone, Copy)]
pub struct Value(u64, u32);

impl Value {
    pub fn nanos(nanos: u64) -> Value {
        Value(nanos / 1_000_000_000, (nanos % 1_000_000_000) as u32)
    }
}

impl From<u64> for Value {
    fn from(count: u64) -> Value {
        Value(count, 0)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value(flag.into(), 0)
    }
}

impl From<f64> for Value {
    /// To six places.
    fn from(number: f64) -> Value {
        let micros = (number * 1e6 + 0.5) as u64;
        Value(micros / 1_000_000, (micros % 1_000_000) as u32 * 1000)
    }
}

/// Renders label pairs, to be used in any number of series.
pub fn labels(pairs: &[(&str, &str)]) -> String {
    let mut text = String::with_capacity(pairs.iter().map(|(name, value)| name.len() + value.len() + 4).sum());
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        if value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
            text.push_str(&value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
        } else {
            text.push_str(value);
        }
        text.push('"');
    }
    text
}

pub struct Page {
    pub text: String,
    family: &'static str,
}

impl Page {
    pub fn new(capacity: usize) -> Page {
        Page { text: String::with_capacity(capacity), family: "" }
    }

    /// Begins a family. It is a counter if its name says so.
    pub fn family(&mut self, name: &'static str, help: &str) -> &mut Page {
        self.header(name, help, if name.ends_with("_total") { "counter" } else { "gauge" })
    }

    fn header(&mut self, name: &'static str, help: &str, kind: &str) -> &mut Page {
        self.family = name;
        self.text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
        self
    }

    pub fn series(&mut self, labels: &[&str], value: impl Into<Value>) {
        self.line("", labels, value.into());
    }

    pub fn histogram(&mut self, name: &'static str, help: &str, histogram: &Histogram) {
        self.header(name, help, "histogram");
        let mut count = 0;
        for ((_, bound), here) in BOUNDS.iter().zip(histogram.counts) {
            count += here;
            self.line("_bucket", &[&labels(&[("le", bound)])], count.into());
        }
        self.line("_sum", &[], histogram.sum.as_secs_f64().into());
        self.line("_count", &[], count.into());
    }

    fn line(&mut self, suffix: &str, labels: &[&str], Value(whole, billionths): Value) {
        let text = &mut self.text;
        text.push_str(self.family);
        text.push_str(suffix);
        for (index, labels) in labels.iter().enumerate() {
            text.push(if index == 0 { '{' } else { ',' });
            text.push_str(labels);
        }
        text.push_str(if labels.is_empty() { " " } else { "} " });
        let mut digits = itoa::Buffer::new();
        text.push_str(digits.format(whole));
        if billionths > 0 {
            text.push('.');
            text.push_str(digits.format(1_000_000_000 + billionths)[1..].trim_end_matches('0'));
        }
        text.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_labels_are_exact() {
        let mut page = Page::new(0);
        page.family("a_total", "Help.")
            .series(&[&labels(&[("x", "q\"\\\n"), ("y", "")])], Value::nanos(12_000_000_050));
        page.series(&[], 0.1);
        page.series(&[], 0.999_999_9);
        let expected = "# HELP a_total Help.\n# TYPE a_total counter\na_total{x=\"q\\\"\\\\\\n\",y=\"\"} 12.00000005\na_total 0.1\na_total 1\n";
        assert_eq!(page.text, expected);
    }
}
