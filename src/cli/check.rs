//! `check`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::output;
use crate::api::spec::{Action, CLUSTER_KIND, KIND};
use crate::local::manifest::Manifest;
use crate::model::policy::Policy;
use crate::model::units::seconds;
use crate::replay::policy_warnings::{self, window};
use crate::text::span;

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

/// What it does to which pods.
fn effect(policy: &Policy) -> String {
    let spec = &policy.spec;
    let verb = match spec.action {
        _ if spec.suspend => return "it is suspended, and reaps nothing".into(),
        _ if spec.dry_run => "it is a dry run, so it reaps nothing. It reports",
        Action::Evict => "it is enforced, and evicts",
        Action::Delete => "it is enforced, and deletes",
        Action::Replace => "it is enforced, and replaces",
    };
    let hot = format!("at {}% for {}", spec.threshold_percent.0, span(seconds(window(policy))));
    match (spec.is_only_if_stuck(), spec.suspect_for_seconds) {
        (false, _) => format!("{verb} every pod that stays {hot}, even one that is only busy"),
        (true, None) => format!("{verb} a pod that stays {hot} and is stuck"),
        (true, Some(wait)) => {
            format!("{verb} a pod that stays {hot} and is stuck, or is a suspect for {}", span(wait.0 as f64))
        }
    }
}

fn reach(policy: &Policy) -> Option<&'static str> {
    match (policy.selects_every_pod(), policy.id.is_cluster(), &policy.namespace_selector) {
        (true, false, _) => Some("It selects every pod of its namespace."),
        (true, true, Some(namespaces)) if namespaces.keys().next().is_none() => {
            Some("It selects every pod of every namespace except kube-system and the agents' own.")
        }
        (true, true, Some(_)) => Some("It selects every pod in the namespaces that match its namespaceSelector."),
        _ => None,
    }
}

fn lines(policy: &Policy) -> impl Iterator<Item = String> {
    let cpu = policy.threshold_cpu.map(|cpu| format!("Any use of {cpu} or more is hot too."));
    let warnings = policy_warnings::all(policy).into_iter().map(|warning| format!("warning: {warning}"));
    let details = cpu.into_iter().chain(reach(policy).map(String::from)).chain(warnings);
    [format!("{}: valid; {}.", policy.id, effect(policy))].into_iter().chain(details.map(|line| format!("  {line}")))
}

pub fn main(args: &Args) -> Result<()> {
    output::lines(&Vec::from_iter(policies(&args.files, "default")?.iter().flat_map(|policy| lines(policy))))
}
