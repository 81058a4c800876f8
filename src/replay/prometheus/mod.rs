//! History from the series of cAdvisor and kube-state-metrics in Prometheus.
//!
//! `search` finds the pods and times that matter, and `pages` reads their series into the `store`. `track` cleans each
//! container's counters, and the `player` turns them into the pods and samples that an agent would have seen. `notes`
//! says what was missing.

mod caveat;
mod client;
mod clusters;
mod container;
mod curve;
mod exported_labels;
mod matchers;
mod metric;
mod namespaces;
mod notes;
mod owner;
mod pages;
mod player;
mod pod;
mod queries;
mod read_times;
mod search;
mod selection;
mod span;
mod store;
mod track;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use self::caveat::Caveat;
use self::client::Client;
pub use self::client::Server;
pub use self::matchers::Matchers;
use self::metric::{Metric, USAGE};
use self::namespaces::Namespaces;
use self::pages::PageReader;
use self::player::{DataQuality, Player};
use self::queries::Queries;
use self::search::{Plan, search};
pub use self::selection::NamePattern;
use self::selection::{PolicySelection, selecting_by_label};
use self::store::{CONTEXT_MILLIS, PodSeries, Store};
use self::track::GAP_SAMPLES;
use super::EventListener;
use super::coverage::Coverage;
use crate::model::policy::{Policy, PolicyId};
use crate::text::first_few;

/// In a history of up to this many milliseconds, a search would find that nearly all must be read.
const TOO_SHORT_TO_SEARCH: i64 = 4 * 3_600_000;
/// Prometheus itself takes a series to go on for this long after a sample.
const STALE_AFTER_MILLIS: i64 = 5 * 60_000;

/// Which series to read.
pub struct QueryScope<'a> {
    pub matchers: Matchers,
    /// Selects pods by name, in place of the policies' selectors.
    pub pod_pattern: Option<&'a NamePattern>,
    pub from: Timestamp,
    pub to: Timestamp,
}

pub struct PrometheusSource {
    queries: Queries,
    namespaces: Namespaces,
    selections: Vec<PolicySelection>,
    /// Without one, every sample is read.
    plan: Option<Plan>,
}

/// What is known about the data once it has been played.
pub struct Played {
    quality: DataQuality,
    /// The milliseconds between two samples.
    spacing: i64,
}

impl Played {
    /// A warning about evaluated pods whose limits were unknown for a time.
    pub fn missing_limits(&self, coverage: &Coverage) -> Option<String> {
        notes::missing_limits(&self.quality, coverage)
    }

    /// The shortest `forSeconds` that the data is fine enough for.
    pub fn shortest_window(&self) -> Duration {
        Duration::from_millis(notes::shortest_window(self.spacing).unsigned_abs())
    }
}

impl PrometheusSource {
    pub async fn open(server: Server, policies: &[Arc<Policy>], scope: QueryScope<'_>) -> Result<PrometheusSource> {
        let range = (scope.from.as_millisecond().max(0), scope.to.as_millisecond());
        let queries = Queries::new(Client::new(server)?, scope.matchers, range).await?;
        let namespaces = Namespaces::read(&queries, policies).await?;
        let selections = PolicySelection::choose_all(&queries, policies, &namespaces, scope.pod_pattern).await?;
        ensure!(
            selections.iter().any(|selection| !selection.namespaces.is_empty()),
            "no namespace that has {USAGE} in that time is selected; check the namespaceSelector"
        );
        Ok(PrometheusSource { queries, namespaces, selections, plan: None })
    }

    /// Narrows what `play` reads. `swept` is the lowest `thresholdPercent` that a sweep tries.
    pub async fn search(&mut self, swept: Option<i64>, progress: impl FnMut(f64)) -> Result<()> {
        if self.queries.range.1 - self.queries.range.0 > TOO_SHORT_TO_SEARCH {
            self.plan =
                Some(search(&self.queries, &self.selections, &self.covered_namespaces(), swept, progress).await?);
        }
        Ok(())
    }

    /// From now on `play` gives the same reaps and holds, but may leave out pods that are always calm.
    pub fn skip_calm_pods(&mut self) {
        self.plan.iter_mut().for_each(|plan| plan.pods.clone_from(&plan.deciding));
    }

    fn covered_namespaces(&self) -> Vec<&str> {
        let namespaces = self.selections.iter().flat_map(|selection| &selection.namespaces).map(String::as_str);
        Vec::from_iter(BTreeSet::from_iter(namespaces))
    }

    /// The policies to rehearse in place of the given ones.
    pub fn policies(&self) -> Vec<Arc<Policy>> {
        self.selections.iter().map(|selection| selection.policy.clone()).collect()
    }

    /// The policy to rehearse for `other`, which has the `podSelector` of the policy `given`.
    pub fn in_place_of(&self, given: &PolicyId, other: &Policy) -> Result<Arc<Policy>> {
        let selection = self.selections.iter().find(|selection| selection.policy.id == *given);
        let selection = selection.with_context(|| format!("policy {given} was not replayed"))?;
        Ok(selecting_by_label(other, &selection.label, &self.namespaces.covered_by(other)?))
    }

    /// See [`Selection::assumptions`].
    pub fn assumptions(&self, given: &PolicyId) -> Vec<String> {
        let own = self.selections.iter().filter(|selection| selection.policy.id == *given);
        own.flat_map(PolicySelection::assumptions).collect()
    }

    /// From when on a series that stops may only be waiting for its next scrape.
    pub fn last_moments(&self) -> Result<Timestamp> {
        Ok(Timestamp::from_millisecond(self.queries.range.1 - STALE_AFTER_MILLIS)?)
    }

    /// `progress` is called with the share that is done.
    pub async fn play(&self, listener: EventListener<'_>, mut progress: impl FnMut(f64)) -> Result<Played> {
        let (start, end) = self.queries.range;
        let (namespaces, plan) = (self.covered_namespaces(), self.plan.as_ref());
        let mut pages = PageReader::new(&self.queries, namespaces.clone(), plan, self.needless_metrics());
        let (mut store, mut player) = (Store::default(), Player::new(&self.selections, plan, start));
        let (mut spacing, mut has_usage) = (None, false);
        while let Some(page_end) = pages.next(&mut store).await? {
            has_usage |= store.pods.values().flat_map(PodSeries::sets).any(|set| set.has(Metric::Usage));
            spacing = spacing.or_else(|| store.sample_spacing().map(whole_seconds));
            let context = CONTEXT_MILLIS.max(spacing.unwrap_or(0) * (GAP_SAMPLES + 1));
            let until = if page_end == end { end } else { page_end - context };
            match spacing {
                Some(spacing) => player.play(&store, spacing, until, listener)?,
                None if !has_usage => player.reached = page_end,
                None => {}
            }
            store.forget_before(player.reached - context);
            progress((page_end - start) as f64 / (end - start) as f64);
        }
        let quality = player.quality;
        match spacing {
            Some(spacing) => Ok(Played { spacing: spacing.max(whole_seconds(quality.widest_spacing)), quality }),
            None if has_usage => bail!("no container has two samples of {USAGE} in that time; give a longer --since"),
            None => Err(self.queries.explain_no_usage(&format!("namespace {}", first_few(&namespaces))).await),
        }
    }

    fn needless_metrics(&self) -> BTreeSet<Metric> {
        let needs_labels = self.selections.iter().any(PolicySelection::needs_labels);
        BTreeSet::from_iter((!needs_labels).then_some(Metric::PodLabels))
    }

    /// Why the history may not be whole.
    pub fn flaw(&self) -> Option<String> {
        let warnings = Vec::from_iter(self.queries.client.warnings());
        (!warnings.is_empty())
            .then(|| format!("Prometheus gave partial answers, so reaps may be missing: {}", first_few(&warnings)))
    }

    /// What may have kept pods from being selected.
    pub fn untested_selectors(&self, played: &Played) -> Vec<String> {
        let of_pods = notes::untested_selectors(&played.quality, &self.selections);
        self.namespaces.warning().into_iter().chain(of_pods).collect()
    }

    /// What the user should know about the data. It also completes `coverage` with what only the series show.
    pub fn notes(&self, played: &Played, coverage: &mut Coverage) -> Vec<String> {
        let (Played { quality, spacing }, (start, end)) = (played, self.queries.range);
        let mut notes = notes::pods(quality, &self.selections, coverage);
        let lacks_limits = quality.played.values().any(|(_, caveats)| caveats.contains(&Caveat::NoLimitSeries));
        notes.extend(self.queries.hint_for_limits().filter(|_| lacks_limits));
        notes.extend(notes::diagnosis(&self.selections));
        notes.extend(quality.clusters.note());
        notes.extend(notes::empty_time(quality, end - start, *spacing));
        notes.extend(notes::coarseness(&self.selections, *spacing));
        notes.extend(self.namespaces.note());
        notes.extend(notes::selection(&self.selections));
        notes.extend(self.plan.as_ref().map(|_| notes::SEARCHED.into()));
        notes.push(notes::NOT_IN_THE_SERIES.into());
        notes
    }
}

/// From one second to one hour.
fn whole_seconds(millis: i64) -> i64 {
    ((millis + 500) / 1000).clamp(1, 3600) * 1000
}
