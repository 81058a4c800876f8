//! Reads history one page at a time. A page is all the needed series of one span of time.

use std::collections::BTreeSet;

use super::metric::{Metric, NAMES};
use super::queries::{NAMESPACES_IN_A_QUERY, Queries, is_one_of, use_plain_names};
use super::search::Plan;
use super::span::QuerySpan;
use super::store::{CONTEXT_MILLIS, Store};
use crate::remediate::ApiError;

const MINUTE: i64 = 60_000;
const FIRST_PAGE: i64 = 15 * MINUTE;
const LONGEST_PAGE: i64 = 360 * MINUTE;
const SHORTEST_PAGE: i64 = 5_000;
const FEW_POINTS: usize = 500_000;
/// Of the names of pods and their namespaces. It keeps a URL under the 8 kB that proxies commonly allow.
const NAME_BYTES_IN_A_QUERY: usize = 5000;

pub struct PageReader<'a> {
    queries: &'a Queries,
    namespaces: Vec<&'a str>,
    /// Without one, every pod of the namespaces is read.
    plan: Option<&'a Plan>,
    needless: BTreeSet<Metric>,
    /// Where the next page starts.
    from: i64,
    span: QuerySpan,
}

impl<'a> PageReader<'a> {
    pub fn new(
        queries: &'a Queries,
        namespaces: Vec<&'a str>,
        plan: Option<&'a Plan>,
        needless: BTreeSet<Metric>,
    ) -> PageReader<'a> {
        PageReader {
            queries,
            namespaces,
            plan,
            needless,
            from: queries.range.0,
            span: QuerySpan::new(SHORTEST_PAGE, FIRST_PAGE, LONGEST_PAGE),
        }
    }

    /// Reads the next page into `store`, and gives its end in Unix milliseconds.
    pub async fn next(&mut self, store: &mut Store) -> Result<Option<i64>, ApiError> {
        while self.from < self.queries.range.1 {
            let latest = self.queries.range.1.min(self.from + self.span.length());
            let end = self.plan.map_or(latest, |plan| plan.page_end(self.from, latest));
            match self.fetch(end, store).await {
                Ok(points) => {
                    self.span.answered(points < FEW_POINTS);
                    self.from = end;
                    return Ok(Some(end));
                }
                Err(error) => self.span.refused(end - self.from, error)?,
            }
        }
        Ok(None)
    }

    /// What each query for the page up to `end` asks about: namespaces, and matchers for pods of which any may hold.
    fn groups(&self, end: i64) -> Vec<(Vec<&'a str>, Vec<String>)> {
        let Some(plan) = self.plan else {
            return self
                .namespaces
                .chunks(NAMESPACES_IN_A_QUERY)
                .map(|group| (group.into(), vec![String::new()]))
                .collect();
        };
        let (mut groups, mut bytes) = (Vec::<(Vec<&str>, Vec<&str>)>::new(), NAME_BYTES_IN_A_QUERY);
        for (namespace, pod) in plan.needed(self.from, end) {
            // In a URL a separator takes three bytes, and a dot seven.
            let size = namespace.len() + pod.len() + 6 * (1 + pod.matches('.').count());
            bytes += size;
            match groups.last_mut().filter(|_| bytes <= NAME_BYTES_IN_A_QUERY) {
                Some((namespaces, pods)) => {
                    namespaces.push(namespace);
                    namespaces.dedup();
                    pods.push(pod);
                }
                None => {
                    groups.push((vec![namespace], vec![pod]));
                    bytes = size;
                }
            }
        }
        let matchers =
            |pods: &[&str]| plan.pod_labels.iter().map(|label| format!("{label}{}", is_one_of(pods))).collect();
        groups.into_iter().map(|(namespaces, pods)| (namespaces, matchers(&pods))).collect()
    }

    /// Each metric has its own query, as some services refuse a regular expression on `__name__`.
    /// Each answer is stored at once, as its labels take more memory than its points. Gives the number of points.
    async fn fetch(&self, end: i64, store: &mut Store) -> Result<usize, ApiError> {
        let mut points = 0;
        for (namespaces, pods) in self.groups(end) {
            let mut found = BTreeSet::new();
            for (metric, name) in NAMES {
                if self.needless.contains(&metric) || found.contains(&metric.needless_after()) {
                    continue;
                }
                for selector in
                    pods.iter().flat_map(|pods| self.queries.selectors(name, &[pods, metric.matcher()], &namespaces))
                {
                    let samples = format!("{selector}[{}ms]", end - self.from);
                    let query = if metric.is_summarized() { format!("max_over_time({samples})") } else { samples };
                    let mut answer = self.queries.client.query(&query, end).await?;
                    use_plain_names(&mut answer);
                    found.extend((!answer.is_empty()).then_some(metric));
                    points += answer.iter().map(|series| series.values.len()).sum::<usize>();
                    answer.into_iter().for_each(|series| store.add(metric, series));
                }
            }
        }
        // This drops the pods that are done with, and those that only have the name of one in another namespace.
        if let Some(plan) = self.plan {
            store.pods.retain(|name, _| plan.needs(name, self.from - CONTEXT_MILLIS, end));
        }
        Ok(points)
    }
}
