//! How a pod's UID appears in the name of its cgroup.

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
