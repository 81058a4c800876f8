//! A pod's controller.

use super::metric::Metric;
use super::store::{SeriesSet, label};
use crate::model::pod::{Labels, Owner};

/// What `kube_pod_owner` says. The outer `None` is that it has no series for the pod.
pub fn from_series(pod: &SeriesSet, fits: impl Fn(&Labels) -> bool) -> Option<Option<Owner>> {
    let mut owners = pod.all(Metric::Owner).map(|(labels, _)| labels).filter(|labels| fits(labels)).peekable();
    owners.peek()?;
    let controller = owners.find(|labels| {
        label(labels, "owner_is_controller") != "false" && !matches!(label(labels, "owner_kind"), "" | "<none>")
    });
    Some(controller.map(|labels| Owner {
        kind: label(labels, "owner_kind").into(),
        name: label(labels, "owner_name").into(),
        ..Owner::default()
    }))
}

/// Controllers end their pods' names in an ordinal, or in five characters with no vowel.
pub fn from_name(pod: &str) -> Option<Owner> {
    let generated = |part: &str| part.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
    let (name, suffix) = pod.rsplit_once('-')?;
    let kind = match name.rsplit_once('-') {
        Some((_, hash)) if suffix.len() == 5 && generated(suffix) && hash.len() >= 6 && generated(hash) => "ReplicaSet",
        _ if suffix.len() == 5 && generated(suffix) => "Controller",
        _ if suffix.parse::<u32>().is_ok() => "StatefulSet",
        _ => return None,
    };
    Some(Owner { kind: kind.into(), name: name.into(), ..Owner::default() })
}
