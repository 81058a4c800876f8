//! `check`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::output;
use crate::api::spec::{CLUSTER_KIND, KIND};
use crate::local::manifest::Manifest;
use crate::model::policy::Policy;

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON, with other kinds mixed in if need be; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

/// There is at least one. Those that name no namespace get `namespace`.
pub fn policies(files: &[PathBuf], namespace: &str) -> Result<Vec<Arc<Policy>>> {
    let policies = Manifest::policies(files, namespace)?;
    let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
    ensure!(!policies.is_empty(), "found no {KIND} or {CLUSTER_KIND} in {}", names.join(", "));
    Ok(policies)
}

pub fn main(args: &Args) -> Result<()> {
    let verdict = |policy: &Arc<Policy>| {
        let warnings = policy
            .idle()
            .map(String::from)
            .into_iter()
            .chain(policy.unreachable_threshold())
            .chain(policy.unused_field());
        let warnings = warnings.chain(policy.judges_requests());
        let warnings: String = warnings.map(|warning| format!("; warning: {warning}")).collect();
        let reach = match (policy.selects_every_pod(), policy.id.is_cluster(), &policy.namespace_selector) {
            (true, false, _) => "; it selects every pod of its namespace",
            (true, true, Some(namespaces)) if namespaces.keys().next().is_none() => {
                "; it selects every pod of every namespace but kube-system and the agents' own"
            }
            (true, true, Some(_)) => "; it selects every pod in the namespaces that match its namespaceSelector",
            _ => "",
        };
        let cpu = policy.threshold_cpu.map(|cpu| format!("; any use of {cpu} or more is hot")).unwrap_or_default();
        format!("{}: valid{warnings}{reach}{cpu}", policy.id)
    };
    output::lines(&policies(&args.files, "default")?.iter().map(verdict).collect::<Vec<_>>())
}
