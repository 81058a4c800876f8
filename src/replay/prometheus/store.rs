//! The series that have been read and are still needed, by pod and container.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::client::QuerySeries;
use super::curve::Curve;
use super::metric::Metric;
use crate::model::pod::Labels;
use crate::model::pod_cgroup::pod_keys;

/// How long the last value of a series that has stopped is kept, in case it only has a gap.
pub const KEEP_MILLIS: i64 = 6 * 3600 * 1000;

/// Gaps, restarts and wrong timestamps show only with the samples of this long before and after.
pub const CONTEXT_MILLIS: i64 = 20 * 60_000;

/// How long before its first sample a gauge holds, as kube-state-metrics lists a new pod late. Every page holds this
/// much of what follows a step, so the answer does not depend on where pages end.
const LOOK_AHEAD_MILLIS: i64 = CONTEXT_MILLIS / 2;

/// A namespace and a name.
pub type PodName = (String, String);

pub fn label<'a>(labels: &'a Labels, name: &str) -> &'a str {
    labels.get(name).map_or("", String::as_str)
}

/// What tells one run of a container from the next: its cgroup's path, or the runtime's name for it.
pub fn run_id(labels: &Labels) -> Option<&str> {
    labels.get("id").or(labels.get("name")).map(String::as_str)
}

/// The UID in the path of a cAdvisor series' cgroup.
pub fn cgroup_uid(labels: &Labels) -> Option<String> {
    label(labels, "id").split(['/', ':']).find_map(|folder| pod_keys(folder).next())
}

/// The series of one container, or of a pod as a whole. Many have the same labels, and share them.
#[derive(Default)]
pub struct SeriesSet(BTreeMap<Metric, BTreeMap<Rc<Labels>, Curve>>);

impl SeriesSet {
    pub fn all(&self, metric: Metric) -> impl Iterator<Item = (&Labels, &Curve)> + Clone {
        self.0.get(&metric).into_iter().flatten().map(|(labels, curve)| (&**labels, curve))
    }

    pub fn has(&self, metric: Metric) -> bool {
        self.0.contains_key(&metric)
    }

    pub fn labels(&self) -> impl Iterator<Item = &Labels> {
        self.0.values().flat_map(BTreeMap::keys).map(Rc::as_ref)
    }

    /// The series whose values hold at `at`. A summarized one is dated by the end of its page, so it always does.
    pub fn holding_at(&self, metric: Metric, at: i64) -> impl Iterator<Item = (&Labels, &Curve)> {
        self.all(metric).filter(move |(_, curve)| {
            metric.is_summarized()
                || curve.start() <= Some(at + LOOK_AHEAD_MILLIS) && curve.end() >= Some(at - KEEP_MILLIS)
        })
    }

    /// Of the series that hold at `at` and that `fits` accepts, the one with samples nearest to `at`.
    pub fn nearest(&self, metric: Metric, at: i64, fits: impl Fn(&Labels) -> bool) -> Option<(&Labels, &Curve)> {
        self.holding_at(metric, at).filter(|(labels, _)| fits(labels)).min_by_key(|(_, curve)| curve.distance(at))
    }

    pub fn gauge(&self, metric: Metric, at: i64, fits: impl Fn(&Labels) -> bool) -> Option<f64> {
        self.nearest(metric, at, fits)?.1.gauge(at)
    }

    fn forget_before(&mut self, at: i64) {
        for series in self.0.values_mut() {
            series.values_mut().for_each(|curve| curve.forget_before(at));
            series.retain(|_, curve| curve.end() > Some(at - KEEP_MILLIS));
        }
        self.0.retain(|_, series| !series.is_empty());
    }
}

#[derive(Default)]
pub struct PodSeries {
    /// Those of the pod's own cgroup, and what kube-state-metrics says of the pod.
    pub whole: SeriesSet,
    pub containers: BTreeMap<String, SeriesSet>,
}

impl PodSeries {
    pub fn sets(&self) -> impl Iterator<Item = &SeriesSet> {
        self.containers.values().chain([&self.whole])
    }

    /// The labels of the `kube_pod_labels` series that holds at `at`.
    pub fn labels_at(&self, at: i64) -> Option<&Labels> {
        self.whole.nearest(Metric::PodLabels, at, |_| true).map(|(labels, _)| labels)
    }
}

#[derive(Default)]
pub struct Store {
    pub pods: BTreeMap<PodName, PodSeries>,
}

impl Store {
    pub fn add(&mut self, metric: Metric, series: QuerySeries) {
        let labels = series.metric;
        let container = if metric.describes_whole_pod() { "" } else { label(&labels, "container") };
        let is_other_cgroup = container.is_empty() && !metric.describes_whole_pod() && !is_pod_cgroup(&labels);
        // Docker and CRI-O call the pause container POD.
        if label(&labels, "pod").is_empty() || container == "POD" || is_other_cgroup {
            return;
        }
        let pod = self.pods.entry((label(&labels, "namespace").into(), label(&labels, "pod").into())).or_default();
        let set = match container {
            "" => &mut pod.whole,
            name => pod.containers.entry(name.into()).or_default(),
        };
        let points = series.values.into_iter().chain(series.value).map(|sample| sample.0);
        let known = set.0.values().find_map(|series| Some(series.get_key_value(&labels)?.0.clone()));
        let curve = set.0.entry(metric).or_default().entry(known.unwrap_or_else(|| Rc::new(labels))).or_default();
        curve.extend(points);
        if !metric.is_counter() {
            curve.keep_only_changes();
        }
    }

    pub fn forget_before(&mut self, at: i64) {
        for pod in self.pods.values_mut() {
            pod.whole.forget_before(at);
            pod.containers.values_mut().for_each(|set| set.forget_before(at));
            pod.containers.retain(|_, set| !set.0.is_empty());
        }
        self.pods.retain(|_, pod| pod.sets().any(|set| !set.0.is_empty()));
    }

    /// The median time between two samples of a cgroup's use, in milliseconds.
    pub fn sample_spacing(&self) -> Option<i64> {
        let usage = self.pods.values().flat_map(PodSeries::sets).flat_map(|set| set.all(Metric::Usage));
        median(usage.flat_map(|(_, curve)| curve.points().windows(2).map(|pair| pair[1].0 - pair[0].0)))
    }
}

pub fn median(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut values: Vec<i64> = values.collect();
    values.sort_unstable();
    values.get(values.len().checked_sub(1)? / 2).copied()
}

/// containerd's pause container and CRI-O's monitor have no `container` label either.
fn is_pod_cgroup(labels: &Labels) -> bool {
    match labels.get("id").and_then(|path| path.rsplit(['/', ':']).next()) {
        Some(folder) => pod_keys(folder).next().is_some(),
        None => !labels.contains_key("image") && !labels.contains_key("name"),
    }
}
