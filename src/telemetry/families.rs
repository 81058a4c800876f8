//! Writes the metric families of one scrape, a batch of series at a time. Encoding each family whole raised the agent's
//! own memory from 8.7 to 13.0 MiB under 2,000 policies.

use std::io::{self, Write};

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

/// Enough for one series of each pod of a full node.
const BATCH: usize = 256;

pub struct Families<'a> {
    out: &'a mut dyn Write,
    /// The family that is being written.
    family: MetricFamily,
    needs_heading: bool,
    text: String,
    result: io::Result<()>,
}

pub struct Family<'a, 'b>(&'a mut Families<'b>);

impl<'b> Families<'b> {
    pub fn new(out: &'b mut dyn Write) -> Families<'b> {
        Families { out, family: MetricFamily::default(), needs_heading: false, text: String::new(), result: Ok(()) }
    }

    /// Begins a family. It is a counter if its name says so.
    pub fn family(&mut self, name: &str, help: &str) -> Family<'_, 'b> {
        self.end_family();
        self.family.set_name(name.into());
        self.family.set_help(help.into());
        self.family.set_field_type(if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE });
        self.needs_heading = true;
        Family(self)
    }

    pub fn collect(&mut self, collector: &dyn Collector) {
        self.end_family();
        let encoded = TextEncoder::new().encode_utf8(&collector.collect(), &mut self.text);
        self.write_text(encoded, 0);
    }

    /// Gives the first error, if there was one.
    pub fn finish(mut self) -> io::Result<()> {
        self.end_family();
        self.result
    }

    fn end_family(&mut self) {
        if !self.family.get_metric().is_empty() {
            self.write_batch();
        } else if std::mem::take(&mut self.needs_heading) {
            // The encoder refuses a family with no series, but its description should still be found.
            let kind = if self.family.get_field_type() == MetricType::COUNTER { "counter" } else { "gauge" };
            self.text += &format!("# HELP {0} {1}\n# TYPE {0} {kind}\n", self.family.name(), self.family.help());
            self.write_text(Ok(()), 0);
        }
    }

    fn write_batch(&mut self) {
        let encoded = TextEncoder::new().encode_utf8(std::slice::from_ref(&self.family), &mut self.text);
        self.family.mut_metric().clear();
        // The encoder begins each batch with the lines HELP and TYPE, which a family may have only once.
        let repeated = if std::mem::take(&mut self.needs_heading) { 0 } else { 2 };
        self.write_text(encoded, self.text.split_inclusive('\n').take(repeated).map(str::len).sum());
    }

    fn write_text(&mut self, encoded: prometheus::Result<()>, from: usize) {
        if self.result.is_ok() {
            self.result =
                encoded.map_err(io::Error::other).and_then(|()| self.out.write_all(&self.text.as_bytes()[from..]));
        }
        self.text.clear();
    }
}

impl Family<'_, '_> {
    pub fn series(&mut self, labels: &[(&str, &str)], value: impl Into<f64>) {
        let page = &mut *self.0;
        let mut metric = Metric::from_label(labels.iter().map(label).collect());
        if page.family.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value.into());
            metric.set_counter(counter);
        } else {
            // Digits past the sixth are noise, and would only make the page longer.
            let mut gauge = Gauge::default();
            gauge.set_value((value.into() * 1e6).round() / 1e6);
            metric.set_gauge(gauge);
        }
        page.family.mut_metric().push(metric);
        if page.family.get_metric().len() == BATCH {
            page.write_batch();
        }
    }
}

fn label(&(name, value): &(&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.into());
    pair.set_value(value.into());
    pair
}
