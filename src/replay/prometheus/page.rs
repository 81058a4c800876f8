//! One stretch of one namespace's series.

use std::collections::{BTreeMap, HashMap};

use super::client::{Client, QueryError, Series, quote};
use super::selection::{Method, Selection, matches};
use crate::model::pod::{Labels, Owner};

pub const USAGE: &str = "container_cpu_usage_seconds_total";
pub const PERIODS: &str = "container_cpu_cfs_periods_total";
pub const THROTTLED: &str = "container_cpu_cfs_throttled_periods_total";
pub const QUOTA: &str = "container_spec_cpu_quota";
/// For where `container_spec_*` is dropped at scraping, as kube-prometheus does.
pub const LIMIT: &str = "kube_pod_container_resource_limits";
pub const PERIOD: &str = "container_spec_cpu_period";
pub const SHARES: &str = "container_spec_cpu_shares";
pub const STARTED: &str = "container_start_time_seconds";
pub const REQUEST: &str = "kube_pod_container_resource_requests";

/// What seldom changes about a pod, taken once for each page.
#[derive(Default)]
pub struct Facts {
    /// The made-up labels of the policies that select it.
    pub labels: Labels,
    pub owner: Option<Owner>,
    /// By container, then metric.
    pub values: BTreeMap<String, HashMap<String, f64>>,
}

pub struct Page {
    /// Raw samples: a query with steps would repeat stale values, which reads as idle and then as a spike.
    pub series: Vec<Series>,
    pub facts: HashMap<String, Facts>,
}

impl Page {
    /// Samples of `from..=to`, and facts from `earlier` on.
    pub async fn fetch(
        client: &Client,
        namespace: &str,
        selections: &[Selection],
        [earlier, from, to]: [i64; 3],
    ) -> Result<Page, QueryError> {
        let pods = format!("namespace={},pod!=\"\"", quote(namespace));
        let containers = format!("{pods},container!=\"\",container!=\"POD\",resource=~\"|cpu\"");
        let raw =
            format!("{{__name__=~\"{USAGE}|{PERIODS}|{THROTTLED}|{QUOTA}|{LIMIT}\",{containers}}}[{}ms]", to - from);
        let series = client.query(&raw, to).await?;
        let mut facts: HashMap<String, Facts> = HashMap::new();
        if series.is_empty() {
            return Ok(Page { series, facts });
        }
        let latest = async |metric: &str, matchers: &str| {
            client.query(&format!("last_over_time({metric}{{{matchers}}}[{}ms])", to - earlier), to).await
        };
        for metric in [PERIOD, SHARES, STARTED, REQUEST] {
            for series in latest(metric, &containers).await? {
                let values = facts
                    .entry(series.label("pod").into())
                    .or_default()
                    .values
                    .entry(series.label("container").into())
                    .or_default();
                // Of a container that restarted, the first start: its later ones show as new series.
                let value = series.value.map_or(f64::NAN, |sample| sample.0.1);
                values
                    .entry(metric.into())
                    .and_modify(|known| *known = if metric == STARTED { known.min(value) } else { known.max(value) })
                    .or_insert(value);
            }
        }
        for series in latest("kube_pod_owner", &pods).await? {
            let owner = Owner {
                kind: series.label("owner_kind").into(),
                name: series.label("owner_name").into(),
                ..Owner::default()
            };
            facts.entry(series.label("pod").into()).or_default().owner = Some(owner);
        }
        for selection in selections.iter().filter(|selection| selection.namespace == namespace) {
            let selected = match &selection.method {
                Method::None => Vec::new(),
                Method::All => latest(USAGE, &containers).await?,
                Method::Pattern(pattern) => latest(USAGE, &format!("{containers},pod=~{}", quote(pattern))).await?,
                Method::Labels(selector) => {
                    let mut labelled = latest("kube_pod_labels", &pods).await?;
                    labelled.retain(|series| matches(selector, &series.metric));
                    labelled
                }
            };
            for series in selected {
                facts
                    .entry(series.label("pod").into())
                    .or_default()
                    .labels
                    .insert(selection.label.clone(), String::new());
            }
        }
        Ok(Page { series, facts })
    }

    pub fn points(&self) -> usize {
        self.series.iter().map(|series| series.values.len()).sum()
    }

    /// The milliseconds between one sample of a container's use and the next.
    pub fn spacings(&self) -> impl Iterator<Item = i64> {
        let usage = self.series.iter().filter(|series| series.label("__name__") == USAGE);
        usage.flat_map(|series| series.values.windows(2).map(|pair| pair[1].0.0 - pair[0].0.0))
    }
}
