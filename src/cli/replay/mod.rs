//! `replay`

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Serialize;

use super::check;
use super::flags::{self, Output};
use super::output::{self, Table, Tone};
use super::prometheus::{Access, split_login};
use super::sweep::{self, Cell, Sweep};
use crate::api::status::whole_second;
use crate::model::policy::Policy;
use crate::replay::coverage::{Coverage, NotEvaluated, policies_phrase};
use crate::replay::prometheus::{Matchers, NamePattern, Scope, Source};
use crate::replay::rehearsal::{Finding, Findings, Rehearsal};
use crate::replay::{Entry, recording};
use crate::text::{count, first_few, printable, span};

/// What no history shows.
const ASSUMPTIONS: [&str; 2] = [
    "disruption budgets are not applied, so one could refuse a reap that is shown here",
    "history cannot show how a replacement would have behaved: each pod is reaped at most once, and its replacement is taken to be Ready and calm",
];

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
    pod_pattern: Option<NamePattern>,
    /// Read only the series with these labels, such as cluster="east"; can be repeated
    #[arg(long = "match", value_name = "MATCHERS", conflicts_with = "recording", help_heading = "Prometheus")]
    matchers: Vec<Matchers>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    sweep: sweep::Flags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(flatten)]
    findings: &'a Findings,
    pods_selected: usize,
    pods_evaluated: usize,
    pods_undiagnosed: usize,
    not_evaluated: &'a [NotEvaluated<'a>],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sweep: Vec<Cell>,
    /// Whether the history was read whole.
    complete: bool,
    notes: &'a [String],
}

struct Replay {
    given: Rehearsal,
    sweep: Sweep,
    /// Why the history was not read whole.
    flaw: Option<String>,
    /// What the user should know about the history.
    notes: Vec<String>,
}

impl Replay {
    fn new(args: &Args, policies: &[Arc<Policy>]) -> Result<Replay> {
        let sweep = Sweep::new(&args.sweep, policies)?;
        Ok(Replay { given: Rehearsal::new(policies), sweep, flaw: None, notes: Vec::new() })
    }

    fn play(&mut self, stream: u64, at: Timestamp, entry: &Entry) {
        self.given.play(stream, at, entry);
        self.sweep.rehearsals.iter_mut().for_each(|(_, rehearsal)| rehearsal.play(stream, at, entry));
    }
}

pub async fn main(args: Args) -> Result<()> {
    let policies = check::policies(&args.files, &args.namespace)?;
    let Replay { given: Rehearsal { findings, coverage, .. }, sweep, flaw, notes } = match &args.recording {
        Some(path) => from_recording(&args, path, &policies)?,
        None => {
            let url = args.prometheus.as_deref().unwrap_or_default();
            let replay = from_prometheus(&args, args.access.config(url)?, &policies).await;
            replay.with_context(|| format!("cannot replay from {}", split_login(url).0))?
        }
    };
    let not_evaluated = coverage.not_evaluated();
    let undiagnosed = undiagnosed_note(&findings);
    let warnings = Vec::from_iter(flaw.iter().chain(&undiagnosed).cloned());
    let notes: Vec<String> = (warnings.iter().cloned())
        .chain(not_evaluated.iter().map(NotEvaluated::sentence))
        .chain(unused_policies_note(&policies, &coverage))
        .chain(notes)
        .chain(ASSUMPTIONS.map(String::from))
        .collect();
    if args.output == Output::Json {
        warnings.iter().for_each(|warning| output::remark(&format!("warning: {warning}")));
        output::json(&Report {
            findings: &findings,
            pods_selected: coverage.selected(),
            pods_evaluated: coverage.evaluated(),
            pods_undiagnosed: findings.undiagnosed().len(),
            not_evaluated: &not_evaluated,
            sweep: sweep.cells(),
            complete: flaw.is_none(),
            notes: &notes,
        })?;
    } else {
        output::print(&summary(&findings, &coverage))?;
        if let Some(table) = sweep.table() {
            output::print(&format!("\nReaps under other settings:\n{}", table.render()))?;
        }
        output::print("\n")?;
        output::lines(&Vec::from_iter(notes.iter().map(|note| format!("Note: {note}."))))?;
    }
    // A script must not take "no reaps" for an answer when nothing could be looked at.
    let missing = not_evaluated.iter().filter(|group| group.cause.is_missing_series);
    match missing.max_by_key(|group| group.pods.len()) {
        Some(group) if coverage.evaluated() == 0 => bail!("no pod could be evaluated: {}", group.cause.detail),
        _ => Ok(()),
    }
}

fn undiagnosed_note(findings: &Findings) -> Option<String> {
    let pods = Some(findings.undiagnosed()).filter(|pods| !pods.is_empty())?;
    Some(format!(
        "{} ({}) stayed hot and could not be diagnosed from this history; any that an agent finds stuck would be reaped too",
        count(pods.len(), "pod"),
        first_few(&pods)
    ))
}

fn unused_policies_note(policies: &[Arc<Policy>], coverage: &Coverage) -> Option<String> {
    let unused = Vec::from_iter(policies.iter().map(|policy| &policy.id).filter(|id| !coverage.policies.contains(id)));
    (!unused.is_empty())
        .then(|| format!("no pod was selected by {}; check the namespace and the selector", policies_phrase(unused)))
}

fn from_recording(args: &Args, path: &Path, policies: &[Arc<Policy>]) -> Result<Replay> {
    let mut replay = Replay::new(args, policies)?;
    let played = File::open(path)
        .map_err(Into::into)
        .and_then(|file| recording::play(file, &mut |stream, at, entry| replay.play(stream, at, entry)));
    replay.flaw = played.with_context(|| format!("cannot replay {}", path.display()))?;
    Ok(replay)
}

async fn from_prometheus(args: &Args, config: kube::Config, policies: &[Arc<Policy>]) -> Result<Replay> {
    let to = whole_second(Timestamp::now());
    let from = to.checked_sub(args.since).context("--since is too long")?;
    let scope = Scope { matchers: Matchers::join(&args.matchers), pod_pattern: args.pod_pattern.as_ref(), from, to };
    let source = Source::open(config, policies, scope).await?;
    let mut replay = Replay::new(args, &source.policies())?;
    let played = source.play(&mut |stream, at, entry| replay.play(stream, at, entry), progress_printer()).await?;
    replay.flaw = source.flaw();
    replay.notes = source.notes(&played, &mut replay.given.coverage);
    replay.notes.extend(replay.sweep.coarseness(played.shortest_window()));
    Ok(replay)
}

/// Takes the share that is done.
fn progress_printer() -> impl FnMut(f64) {
    let (is_terminal, mut shown) = (std::io::stderr().is_terminal(), 0);
    move |done| {
        let percent = (done * 100.0) as u32;
        // In a log, a line for each tenth is plenty.
        if is_terminal || percent / 10 > shown / 10 {
            shown = percent;
            let end = if is_terminal && percent < 100 { '\r' } else { '\n' };
            let _ = write!(std::io::stderr(), "reading Prometheus: {percent}%{end}");
        }
    }
}

fn summary(findings: &Findings, coverage: &Coverage) -> String {
    let pods = format!("{} selected and {} evaluated", count(coverage.selected(), "pod"), coverage.evaluated());
    let Some((from, to)) = findings.from.zip(findings.to) else {
        return format!("There are no samples to replay, with {pods}.\n");
    };
    let mut text = format!(
        "Over {} from {}, with {pods}: {} and {}.\n",
        span(to.duration_since(from).as_secs_f64()),
        whole_second(from),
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
        let why = finding.evidence.remedy.iter().fold(why, |why, remedy| format!("{why}. {remedy}"));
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
