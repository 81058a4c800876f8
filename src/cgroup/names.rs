//! How kubelets and runtimes name cgroups.

use crate::model::pod_cgroup::pod_keys;

/// What could be the id, if this is a container's folder: `ID`, `RUNTIME-ID.scope`, or
/// `SLICE:RUNTIME:ID` where the kubelet's driver and the runtime's differ.
pub fn container_ids(name: &str) -> impl Iterator<Item = &str> {
    let stem = name.strip_suffix(".scope").unwrap_or(name);
    let starts = [0].into_iter().chain(stem.match_indices(['-', ':']).map(|(at, _)| at + 1));
    // CRI-O's monitor has a cgroup of its own under the container's id.
    starts.filter(|at| !stem[..*at].contains("conmon")).map(|at| &stem[at..])
}

/// Whether a folder is likely to have pods below it.
pub fn leads_to_pods(name: &str) -> bool {
    (name.contains("kube") || matches!(name, "burstable" | "besteffort")) && pod_keys(name).next().is_none()
}
