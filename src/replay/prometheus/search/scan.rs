//! Reads the summaries of a whole history.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};

use super::needs::Needs;
use super::outline::Outline;
use super::plan::Plan;
use super::planner::{self, Chosen};
use super::summary::{HOUR, Summary};
use crate::remediate::ApiError;
use crate::replay::prometheus::client::QuerySeries;
use crate::replay::prometheus::queries::{NAMESPACES_IN_A_QUERY, Queries, pod_label, use_plain_names};
use crate::replay::prometheus::selection::PolicySelection;
use crate::replay::prometheus::span::QuerySpan;
use crate::replay::prometheus::store::{PodName, label};

/// Prometheus holds 360 points for each container and hour of a query, and by default allows 50 million. A query covers
/// twice as many hours as the last while that had fewer than this many, so it stays under 7 million points.
const FEW_CONTAINER_HOURS: usize = 10_000;
const LONGEST_QUERY: i64 = 24 * HOUR;
/// Prometheus uses one core for a query, and has other work too.
const QUERIES_AT_ONCE: usize = 2;

type Summaries = BTreeMap<PodName, Vec<(Summary, QuerySeries)>>;

struct Scan<'a> {
    queries: &'a Queries,
    summaries: Vec<(Summary, &'static str, &'static str)>,
    pod_labels: BTreeSet<&'static str>,
    has_limits: bool,
}

/// `swept` is the lowest `thresholdPercent` that a sweep tries. `progress` is called with the share that is done.
pub async fn search(
    queries: &Queries,
    selections: &[PolicySelection],
    namespaces: &[&str],
    swept: Option<i64>,
    mut progress: impl FnMut(f64),
) -> Result<Plan, ApiError> {
    let needs = BTreeMap::from_iter(namespaces.iter().map(|name| (*name, Needs::new(selections, name, swept))));
    let summaries = Summary::all(
        needs.values().any(|needs| needs.counts_requests),
        selections.iter().any(PolicySelection::needs_labels),
    );
    let mut scan = Scan { queries, summaries, pod_labels: BTreeSet::new(), has_limits: false };
    let mut outlines: BTreeMap<PodName, Outline> = BTreeMap::new();
    let (start, end) = (queries.range.0 / HOUR * HOUR, queries.range.1);
    let groups = namespaces.chunks(NAMESPACES_IN_A_QUERY);
    for (done, group) in groups.clone().enumerate() {
        let (mut from, mut span) = (start, QuerySpan::new(HOUR, HOUR, LONGEST_QUERY));
        while from < end {
            let whole_hours = span.length().min(end - from) / HOUR * HOUR;
            let to = if whole_hours > 0 { from + whole_hours } else { end };
            let pods = match scan.read(group, from, to).await {
                Ok(pods) => pods,
                Err(error) => {
                    span.refused(to - from, error)?;
                    continue;
                }
            };
            let peaks = pods.values().flatten().filter(|(summary, _)| *summary == Summary::Peak);
            span.answered(peaks.map(|(_, series)| series.values.len()).sum::<usize>() < FEW_CONTAINER_HOURS);
            for (name, summaries) in pods {
                let Some(needs) = needs.get(name.0.as_str()) else { continue };
                outlines.entry(name.clone()).or_default().extend(&name, &summaries, selections, needs);
            }
            from = to;
            progress((done as f64 + (to - start) as f64 / (end - start) as f64) / groups.len() as f64);
        }
    }
    let Chosen { deciding, all: pods } = planner::choose(&outlines, &needs);
    Ok(Plan { pods, deciding, pod_labels: scan.pod_labels, has_limits: scan.has_limits })
}

impl Scan<'_> {
    /// The hours from `from` to `to`. If that is less than an hour, it reads the whole hour that ends at `to`.
    async fn read(&mut self, namespaces: &[&str], from: i64, to: i64) -> Result<Summaries, ApiError> {
        let queries = self.queries;
        let all = self.summaries.iter().flat_map(|(summary, name, matcher)| {
            queries
                .selectors(name, &[matcher], namespaces)
                .into_iter()
                .map(|selector| (*summary, summary.query(&selector)))
        });
        let ask = async |(summary, query): (Summary, String)| match to - from < HOUR {
            true => (summary, queries.client.query(&query, to).await),
            false => (summary, queries.client.query_range(&query, (from + HOUR, to), HOUR).await),
        };
        let (mut pods, mut answers) = (Summaries::new(), stream::iter(all).map(ask).buffer_unordered(QUERIES_AT_ONCE));
        while let Some((summary, answer)) = answers.next().await {
            let mut answer = answer?;
            self.pod_labels.extend(answer.iter().map(|series| pod_label(&series.metric)));
            self.has_limits |= summary == Summary::Limit && !answer.is_empty();
            use_plain_names(&mut answer);
            for series in answer.into_iter().filter(|series| series.metric.contains_key("pod")) {
                let name = (label(&series.metric, "namespace").into(), label(&series.metric, "pod").into());
                pods.entry(name).or_default().push((summary, series));
            }
        }
        Ok(pods)
    }
}
