//! Reads history one page at a time. A page is all the series of one span of time.

use std::collections::BTreeSet;

use super::metric::{Metric, NAMES};
use super::queries::{Queries, use_plain_names};
use super::span::Span;
use super::store::Store;
use crate::remediate::ApiError;

const MINUTE: i64 = 60_000;
const FIRST_PAGE: i64 = 15 * MINUTE;
const LONGEST_PAGE: i64 = 360 * MINUTE;
const SHORTEST_PAGE: i64 = 5_000;
const FEW_POINTS: usize = 500_000;
/// Keeps a URL under the 8 kB that proxies commonly allow.
const NAMESPACES_IN_A_QUERY: usize = 50;

pub struct Pages<'a> {
    queries: &'a Queries,
    namespaces: Vec<&'a str>,
    needless: BTreeSet<Metric>,
    /// Where the next page starts.
    from: i64,
    span: Span,
}

impl<'a> Pages<'a> {
    pub fn new(queries: &'a Queries, namespaces: Vec<&'a str>, needless: BTreeSet<Metric>) -> Pages<'a> {
        Pages {
            queries,
            namespaces,
            needless,
            from: queries.range.0,
            span: Span::new(SHORTEST_PAGE, FIRST_PAGE, LONGEST_PAGE),
        }
    }

    /// Reads the next page into `store`, and gives its end in Unix milliseconds.
    pub async fn next(&mut self, store: &mut Store) -> Result<Option<i64>, ApiError> {
        while self.from < self.queries.range.1 {
            let end = self.queries.range.1.min(self.from + self.span.length());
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

    /// Each metric has its own query, as some services refuse a regular expression on `__name__`.
    /// Each answer is stored at once, as its labels take more memory than its points. Gives the number of points.
    async fn fetch(&self, end: i64, store: &mut Store) -> Result<usize, ApiError> {
        let mut points = 0;
        for namespaces in self.namespaces.chunks(NAMESPACES_IN_A_QUERY) {
            let mut found = BTreeSet::new();
            for (metric, name) in NAMES {
                if self.needless.contains(&metric) || found.contains(&metric.needless_after()) {
                    continue;
                }
                for selector in self.queries.selectors(name, metric.matcher(), namespaces) {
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
        Ok(points)
    }
}
