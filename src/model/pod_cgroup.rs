//! How a pod's UID and a container's id appear in the names of their cgroups.

/// The systemd driver writes a UID's dashes as underscores.
pub fn pod_key(uid: &str) -> String {
    uid.replace('_', "-")
}

/// What could be the UID, if this is a pod's folder: `podUID`, or `PREFIX-podU_ID.slice`.
pub fn pod_keys(name: &str) -> impl Iterator<Item = String> {
    let stem = name.strip_suffix(".slice").unwrap_or(name);
    let starts = stem.match_indices("pod").filter(|(at, _)| *at == 0 || stem[..*at].ends_with('-'));
    starts.map(|(at, _)| pod_key(&stem[at + 3..]))
}

/// What could be the id, if this is a container's folder: `ID`, `RUNTIME-ID.scope`, or
/// `SLICE:RUNTIME:ID` where the kubelet's driver and the runtime's differ.
pub fn container_ids(name: &str) -> impl Iterator<Item = &str> {
    let stem = name.strip_suffix(".scope").unwrap_or(name);
    let starts = [0].into_iter().chain(stem.match_indices(['-', ':']).map(|(at, _)| at + 1));
    // CRI-O's monitor has a cgroup of its own under the container's id.
    starts.filter(|at| !stem[..*at].contains("conmon")).map(|at| &stem[at..])
}
