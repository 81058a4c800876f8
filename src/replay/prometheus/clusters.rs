//! Notices series that come from more than one cluster.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::client::quote;
use super::store::{PodName, PodSeries, label};
use super::track::Track;
use crate::text::first_few;

/// The usual names of the label that tells clusters apart.
const CLUSTER_LABELS: [&str; 7] = [
    "cluster",
    "cluster_name",
    "cluster_id",
    "k8s_cluster",
    "k8s_cluster_name",
    "k8s.cluster.name",
    "kubernetes_cluster",
];
/// Labels that differ between any two pods.
const OWN_LABELS: [&str; 7] = ["id", "name", "image", "uid", "node", "instance", "kubernetes_io_hostname"];
/// Two sources of one counter are never further apart than this, and a pod's successor does not overlap it for longer.
const SKEW_MILLIS: i64 = 120_000;

/// The cluster labels of the selected pods, with their values.
#[derive(Default)]
pub struct Clusters(BTreeSet<(&'static str, String)>);

impl Clusters {
    /// Fails if several clusters have a pod of this name.
    pub fn add(&mut self, pod: &PodName, series: &PodSeries) -> Result<()> {
        for name in CLUSTER_LABELS {
            let values = series.sets().flat_map(|set| set.labels()).filter_map(|labels| labels.get(name));
            let values = BTreeSet::from_iter(values);
            if values.len() > 1 {
                return refuse(pod, values.iter().map(|value| matcher(name, value)).collect());
            }
            self.0.extend(values.into_iter().map(|value| (name, value.clone())));
        }
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        let matchers_of = |wanted: &str| {
            Vec::from_iter(self.0.iter().filter(|(name, _)| *name == wanted).map(|(name, value)| matcher(name, value)))
        };
        let matchers = CLUSTER_LABELS.into_iter().map(matchers_of).find(|matchers| matchers.len() > 1)?;
        Some(format!(
            "the pods are in {} clusters ({}), which were replayed as one and so shared their budgets; --match chooses one",
            matchers.len(),
            first_few(&matchers)
        ))
    }
}

/// Whether one container's `tracks` show two pods of this name running at once. Fails if a label other
/// than their node's tells them apart, as then they are in different clusters.
pub fn has_namesake(pod: &PodName, tracks: &[Track]) -> Result<bool> {
    let pairs = tracks.iter().enumerate().flat_map(|(index, a)| tracks[..index].iter().map(move |b| (a, b)));
    let mut found = false;
    for (a, b) in pairs.filter(|(a, b)| are_two_running_pods(a, b)) {
        let names = a.labels.keys().chain(b.labels.keys()).filter(|name| !OWN_LABELS.contains(&name.as_str()));
        let differing = BTreeSet::from_iter(names.filter(|name| a.labels.get(*name) != b.labels.get(*name)));
        if !differing.is_empty() {
            let of =
                |track: &Track| Vec::from_iter(differing.iter().map(|name| matcher(name, label(track.labels, name))));
            return refuse(pod, vec![of(b).join(","), of(a).join(",")]);
        }
        found = true;
    }
    Ok(found)
}

fn are_two_running_pods(a: &Track, b: &Track) -> bool {
    let Some(until) = a.last_growth.min(b.last_growth).filter(|until| until - a.start.max(b.start) > SKEW_MILLIS)
    else {
        return false;
    };
    match (&a.pod_uid, &b.pod_uid) {
        (Some(a), Some(b)) => a != b,
        _ => {
            let is_ahead = |a: &Track, b: &Track| a.reading(until - SKEW_MILLIS).used > b.reading(until).used;
            is_ahead(a, b) || is_ahead(b, a)
        }
    }
}

fn matcher(name: &str, value: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    format!("{}={}", if is_plain { name.into() } else { quote(name) }, quote(value))
}

fn refuse<T>((namespace, name): &PodName, matchers: Vec<String>) -> Result<T> {
    bail!(
        "more than one cluster has a pod {namespace}/{name}: its series have {}; choose one cluster, as in --match '{}'",
        first_few(&matchers),
        matchers[0]
    )
}
