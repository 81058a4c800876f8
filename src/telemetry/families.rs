//! Builds the metric families of one scrape, and encodes them.

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub struct Families(pub Vec<MetricFamily>);

pub struct Family<'a>(&'a mut MetricFamily);

impl Families {
    /// Begins a family. It is a counter if its name says so.
    pub fn family(&mut self, name: &str, help: &str) -> Family<'_> {
        let family = self.0.push_mut(MetricFamily::default());
        family.set_name(name.into());
        family.set_help(help.into());
        family.set_field_type(if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE });
        Family(family)
    }
}

impl Family<'_> {
    pub fn series(&mut self, labels: &[(&str, &str)], value: impl Into<f64>) {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        if self.0.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value.into());
            metric.set_counter(counter);
        } else {
            // Digits past the sixth are noise, and would only make the page longer.
            let mut gauge = Gauge::default();
            gauge.set_value((value.into() * 1e6).round() / 1e6);
            metric.set_gauge(gauge);
        }
        self.0.mut_metric().push(metric);
    }
}

pub fn encode(collector: &dyn Collector) -> prometheus::Result<String> {
    let mut page = String::new();
    for family in collector.collect() {
        if family.get_metric().is_empty() {
            // The encoder refuses a family with no series, but its description should still be found.
            let kind = if family.get_field_type() == MetricType::COUNTER { "counter" } else { "gauge" };
            page += &format!("# HELP {0} {1}\n# TYPE {0} {kind}\n", family.name(), family.help());
        } else {
            TextEncoder::new().encode_utf8(&[family], &mut page)?;
        }
    }
    Ok(page)
}
