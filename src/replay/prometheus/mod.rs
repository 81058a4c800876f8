//! History from the kubelet's cAdvisor series in Prometheus.

mod client;
mod curve;
mod grid;
mod page;
mod selection;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;

use self::client::Client;
use self::grid::Grid;
use self::page::{Page, USAGE};
use self::selection::Selection;
use super::{Entry, Listener, NodeFacts};
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::text::span;

const MINUTE: i64 = 60_000;
/// A page grows from the first size to the largest while it holds few points, and halves when refused.
const FIRST_PAGE: i64 = 15 * MINUTE;
const LARGEST_PAGE: i64 = 360 * MINUTE;
const SMALLEST_PAGE: i64 = 5_000;
const FEW_POINTS: usize = 500_000;
/// Samples this many beats apart have a gap between them. cAdvisor's own spacing varies twofold.
const GAP_BEATS: i64 = 4;

pub struct Source {
    client: Client,
    selections: Vec<Selection>,
    /// Unix milliseconds.
    range: (i64, i64),
}

impl Source {
    pub async fn open(
        config: kube::Config,
        policies: &[Arc<Policy>],
        pattern: Option<&str>,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Source> {
        let (client, range) = (Client::new(config)?, (from.as_millisecond().max(0), to.as_millisecond()));
        let mut selections = Vec::new();
        for policy in policies {
            selections.push(Selection::choose(&client, policy, pattern, range).await?);
        }
        Ok(Source { client, selections, range })
    }

    /// The policies to rehearse in place of the given ones.
    pub fn policies(&self) -> Vec<Arc<Policy>> {
        self.selections.iter().map(|selection| selection.policy.clone()).collect()
    }

    /// Gives what the user should know of the data. `progress` hears the share that is done.
    pub async fn play(&self, listener: Listener<'_>, mut progress: impl FnMut(f64)) -> Result<Vec<String>> {
        let (start, end) = self.range;
        let namespaces: BTreeSet<&str> = self.selections.iter().map(|selection| selection.namespace.as_str()).collect();
        let mut grids: Vec<Grid> = namespaces.iter().map(|namespace| Grid::new(namespace)).collect();
        let (mut fetched, mut reached, mut size, mut largest) = (start, start, FIRST_PAGE, LARGEST_PAGE);
        let (mut beat, mut covered) = (None, 0);
        while fetched < end {
            let to = end.min(fetched + size);
            let fetching = namespaces
                .iter()
                .map(|namespace| Page::fetch(&self.client, namespace, &self.selections, [reached, fetched, to]));
            let pages = match futures::future::try_join_all(fetching).await {
                Ok(pages) => pages,
                // Too many samples, or too slow.
                Err(failure) if failure.is_too_large() && size > SMALLEST_PAGE => {
                    size = (to - fetched) / 2;
                    largest = size;
                    continue;
                }
                Err(failure) => return Err(failure.into()),
            };
            if pages.iter().map(Page::points).sum::<usize>() < FEW_POINTS {
                size = largest.min(size * 2);
            }
            if beat.is_none() {
                beat = median(pages.iter().flat_map(Page::spacings).collect());
                let facts = beat.map(|millis| NodeFacts { interval_millis: millis as u32, ..NodeFacts::default() });
                facts.into_iter().for_each(|facts| listener(0, Timestamp::UNIX_EPOCH, &Entry::Node(facts)));
            }
            grids.iter_mut().zip(pages).for_each(|(grid, page)| grid.absorb(page, reached));
            fetched = to;
            // A beat needs the samples after it too.
            while let Some(beat) = beat.filter(|beat| reached + beat * if to == end { 1 } else { 1 + GAP_BEATS } <= to)
            {
                reached += beat;
                let (at, mut samples) = (Timestamp::from_millisecond(reached)?, Vec::new());
                grids.iter_mut().for_each(|grid| {
                    grid.beat(at, beat * GAP_BEATS, &mut |entry| listener(0, at, entry), &mut samples)
                });
                if !samples.is_empty() {
                    covered += beat;
                    listener(0, at, &Entry::Samples(&samples));
                }
            }
            progress((to - start) as f64 / (end - start) as f64);
        }
        let Some(beat) = beat else {
            let namespaces = Vec::from_iter(namespaces).join(", ");
            bail!(
                "it has no {USAGE} for namespace {namespaces} in that time; does it scrape the kubelets' /metrics/cadvisor?"
            );
        };
        Ok(self.notes(beat, covered, grids.iter().any(|grid| grid.has_gaps)))
    }

    pub fn flaw(&self) -> Option<String> {
        let warnings = Vec::from_iter(self.client.warnings()).join("; ");
        (!warnings.is_empty()).then(|| format!("Prometheus gave partial answers: {warnings}"))
    }

    fn notes(&self, beat: i64, covered: i64, has_gaps: bool) -> Vec<String> {
        let words = |millis: i64| span(millis as f64 / 1000.0);
        let mut notes: Vec<String> = self.selections.iter().map(|selection| selection.note.clone()).collect();
        for Selection { policy, .. } in &self.selections {
            let timing = policy.timing(&Pod::default());
            let [window, stretch] = [timing.window, timing.stretch].map(|nanos| (nanos / 1_000_000) as i64);
            let (name, beat_words) = (&policy.id.name, words(beat));
            if window < 3 * beat {
                notes.push(format!("the data is too coarse for policy {name}: with a sample every {beat_words}, a window of {} cannot tell a spike from a runaway", words(window)));
            } else if stretch < beat {
                notes.push(format!("the data is coarser than policy {name}'s check interval: with a sample every {beat_words}, a shorter dip can be hidden"));
            }
        }
        let missing = self.range.1 - self.range.0 - covered;
        if missing > beat * (GAP_BEATS + 1) {
            notes.push(format!(
                "the data has gaps: no selected pod has samples for {} of {}",
                words(missing),
                words(self.range.1 - self.range.0)
            ));
        }
        if has_gaps {
            notes.push(format!(
                "some containers have gaps of over {}, or resets; each restarts the window",
                words(beat * GAP_BEATS)
            ));
        }
        notes.push("these series do not show annotations, priorities or readiness, so guards that rest on those are not applied".into());
        notes
    }
}

fn median(mut spacings: Vec<i64>) -> Option<i64> {
    spacings.sort_unstable();
    spacings.get(spacings.len() / 2).map(|millis| ((millis + 500) / 1000).clamp(1, 3600) * 1000)
}
