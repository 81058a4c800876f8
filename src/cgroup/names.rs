//! How kubelets and runtimes name cgroups.

use crate::model::pod_cgroup::pod_keys;

/// Whether a folder is likely to have pods below it.
pub fn leads_to_pods(name: &str) -> bool {
    (name.contains("kube") || matches!(name, "burstable" | "besteffort")) && pod_keys(name).next().is_none()
}
