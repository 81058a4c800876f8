//! `replay`

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::check;
use super::flags::{self, Output};
use super::output::{self, Table, Tone, count};
use super::prometheus::{Access, split_login};
use super::sweep::{self, Cell, Sweep};
use crate::api::status::whole_second;
use crate::model::policy::Policy;
use crate::replay::rehearsal::{Finding, Findings, Rehearsal};
use crate::replay::{Entry, prometheus, recording};
use crate::text::{printable, span};

const CAVEAT: &str = "history cannot show how a replacement would have behaved: each pod is reaped at most once, and its replacement is taken to be Ready and calm";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("history").required(true))]
pub struct Args {
    /// The policies to rehearse, as if they were enforced
    #[arg(value_name = "POLICY_FILE", required = true)]
    files: Vec<PathBuf>,
    /// A file made by `record`
    #[arg(long, value_name = "FILE", group = "history")]
    recording: Option<PathBuf>,
    /// The namespace of policies that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// A Prometheus that scrapes the kubelets' cAdvisor series
    #[arg(long, value_name = "URL", group = "history", help_heading = "Prometheus")]
    prometheus: Option<String>,
    /// How far to go back
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = flags::duration)]
    #[arg(conflicts_with = "recording", help_heading = "Prometheus")]
    since: Duration,
    /// Select pods whose whole name matches this regular expression, in place of the policy's labels
    #[arg(long, value_name = "REGEX", conflicts_with = "recording", help_heading = "Prometheus")]
    pod_pattern: Option<String>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    sweep: sweep::Flags,
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    findings: &'a Findings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sweep: Vec<Cell>,
    /// Whether the history was read to its end.
    complete: bool,
    notes: &'a [String],
}

struct Rehearsals {
    given: Rehearsal,
    sweep: Sweep,
}

impl Rehearsals {
    fn new(args: &Args, policies: &[Arc<Policy>]) -> Result<Rehearsals> {
        Ok(Rehearsals { given: Rehearsal::new(policies), sweep: Sweep::new(&args.sweep, policies)? })
    }

    fn play(&mut self, stream: u64, at: Timestamp, entry: &Entry) {
        self.given.play(stream, at, entry);
        self.sweep.rehearsals.iter_mut().for_each(|(_, rehearsal)| rehearsal.play(stream, at, entry));
    }
}

pub async fn main(args: Args) -> Result<()> {
    let policies = check::policies(&args.files, &args.namespace)?;
    let (Rehearsals { given, sweep }, mut notes, complete) = match (&args.recording, &args.prometheus) {
        (Some(path), _) => {
            let mut rehearsals = Rehearsals::new(&args, &policies)?;
            let played = File::open(path)
                .map_err(Into::into)
                .and_then(|file| recording::play(file, &mut |stream, at, entry| rehearsals.play(stream, at, entry)));
            let flaw = played.with_context(|| format!("cannot replay {}", path.display()))?;
            (rehearsals, Vec::from_iter(flaw.clone()), flaw.is_none())
        }
        (None, url) => {
            let url = url.as_deref().unwrap_or_default();
            let played = from_prometheus(&args, args.access.config(url)?, &policies).await;
            played.with_context(|| format!("cannot replay from {}", split_login(url).0))?
        }
    };
    let findings = &given.findings;
    if findings.pods_selected == 0 {
        let names: Vec<String> =
            policies.iter().map(|policy| format!("{}/{}", policy.id.namespace, policy.id.name)).collect();
        notes.push(format!("no pod was selected; check the namespace and selector of {}", names.join(", ")));
    }
    notes.push(CAVEAT.into());
    if args.output == Output::Json {
        notes.iter().filter(|_| !complete).take(1).for_each(|flaw| output::remark(&format!("warning: {flaw}")));
        return output::json(&Outcome { findings, sweep: sweep.cells(), complete, notes: &notes });
    }
    output::print(&summary(findings))?;
    if let Some(table) = sweep.table() {
        output::print(&format!("\nReaps under other settings:\n{}", table.render()))?;
    }
    output::print("\n")?;
    output::lines(&notes.iter().map(|note| format!("Note: {note}.")).collect::<Vec<_>>())
}

async fn from_prometheus(
    args: &Args,
    config: kube::Config,
    policies: &[Arc<Policy>],
) -> Result<(Rehearsals, Vec<String>, bool)> {
    let now = whole_second(Timestamp::now());
    let from = now.checked_sub(args.since).context("--since is too long")?;
    let source = prometheus::Source::open(config, policies, args.pod_pattern.as_deref(), from, now).await?;
    let mut rehearsals = Rehearsals::new(args, &source.policies())?;
    let (live, mut shown) = (std::io::stderr().is_terminal(), 0);
    let progress = |done: f64| {
        let percent = (done * 100.0) as u32;
        // In a log, a line for each tenth is plenty.
        if live || percent / 10 > shown / 10 {
            shown = percent;
            let _ = write!(
                std::io::stderr(),
                "reading Prometheus: {percent}%{}",
                if live && percent < 100 { '\r' } else { '\n' }
            );
        }
    };
    let notes = source.play(&mut |stream, at, entry| rehearsals.play(stream, at, entry), progress).await?;
    let flaw = source.flaw();
    Ok((rehearsals, flaw.iter().cloned().chain(notes).collect(), flaw.is_none()))
}

fn summary(findings: &Findings) -> String {
    let Some((from, to)) = findings.from.zip(findings.to) else { return "There are no samples to replay.\n".into() };
    let mut text = format!(
        "Over {} from {}, with {} selected: {} and {}.\n",
        span(to.duration_since(from).as_secs_f64()),
        whole_second(from),
        count(findings.pods_selected, "pod"),
        count(findings.reaps.len(), "reap"),
        count(findings.holds.len(), "hold"),
    );
    let mut all: Vec<&Finding> = findings.holds.iter().chain(&findings.reaps).collect();
    all.sort_by_key(|finding| finding.time);
    let mut table = Table::new(["TIME", "NAMESPACE", "POD", "POLICY", "VERDICT", "WHY"]);
    for finding in &all {
        let (tone, verdict) =
            finding.reason.map_or((Tone::Alarm, "reap".into()), |reason| (Tone::Warning, format!("hold: {reason}")));
        let why = finding.detail.clone().unwrap_or_else(|| finding.evidence.to_string());
        table.row(
            tone,
            [
                whole_second(finding.time).to_string(),
                finding.namespace.clone(),
                finding.pod.clone(),
                finding.policy.clone(),
                verdict,
                why,
            ],
        );
    }
    if !all.is_empty() {
        text.extend(["\n", &table.render()]);
    }
    for finding in &all {
        // A replay with no readings of threads or traffic would only repeat that for every pod.
        let diagnosis =
            finding.evidence.diagnosis.iter().filter(|diagnosis| diagnosis.hot_sent_bytes_per_second.is_some());
        for lines in diagnosis.map(output::diagnosis) {
            let heading = format!("Pod {}/{} at {}", finding.namespace, finding.pod, whole_second(finding.time));
            text.extend([heading].iter().chain(&lines).map(|line| format!("\n{}", printable(line))));
            text.push('\n');
        }
    }
    text
}
