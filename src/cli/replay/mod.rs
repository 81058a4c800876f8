//! `replay`

mod html;
mod progress;
mod prometheus_flags;
mod report;
mod sweep;
mod text;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use self::prometheus_flags::{Access, Url};
use self::report::{Replay, ReplayReport};
use self::sweep::Sweep;
use crate::api::status::whole_second;
use crate::cli::{check, flags, output};
use crate::model::policy::Policy;
use crate::replay::episodes::Episodes;
use crate::replay::namespaces::in_every_namespace;
use crate::replay::prometheus::{Matchers, NamePattern, PrometheusSource, QueryScope, Server};
use crate::replay::recording;
use crate::replay::rehearsal::Rehearsal;
use crate::replay::suggestion::{Suggestion, Trial};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    Html,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("history").required(true))]
pub struct Args {
    /// The policies to rehearse, as if they were enforced
    #[arg(value_name = "POLICY_FILE", required = true)]
    files: Vec<PathBuf>,
    /// A file made by `record`
    #[arg(long, value_name = "FILE", group = "history")]
    recording: Option<PathBuf>,
    /// The namespace of each CpuReaperPolicy that names none. It does not narrow -A or a cluster-wide policy
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// Rehearse each CpuReaperPolicy as if every namespace had a copy of it
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How to print it. html is one page with charts, to be saved as a file
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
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
    /// Read every sample, and not only those that Prometheus finds near a threshold; much slower
    #[arg(long, conflicts_with = "recording", help_heading = "Prometheus")]
    no_search: bool,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    sweep: sweep::SweepFlags,
}

impl Args {
    fn suggests(&self) -> bool {
        self.output == OutputFormat::Html || self.sweep.is_wanted()
    }

    fn begin(&self, policies: &[Arc<Policy>], last_moments: Option<Timestamp>) -> Result<Replay> {
        let given = Rehearsal::with_details(policies, Episodes::new(self.output == OutputFormat::Html, last_moments));
        Ok(Replay::new(given, Sweep::new(&self.sweep, policies)?))
    }
}

pub async fn main(args: Args) -> Result<()> {
    let mut policies = check::policies(&args.files, &args.namespace)?;
    if args.all_namespaces {
        policies = in_every_namespace(&policies)?;
    }
    let report = match &args.recording {
        Some(path) => from_recording(&args, path, &policies)?,
        None => {
            let url = Url::split(args.prometheus.as_deref().unwrap_or_default())?;
            let report = from_prometheus(&args, args.access.server(&url)?, &policies).await;
            report.with_context(|| format!("cannot replay from {}", url.address))?
        }
    };
    if args.output != OutputFormat::Text {
        report.warnings.iter().for_each(|warning| output::remark(&format!("warning: {warning}")));
    }
    match args.output {
        OutputFormat::Text => output::print(&text::render(&report))?,
        OutputFormat::Json => output::json(&report)?,
        OutputFormat::Html => output::print(&html::render(&report, &policies)?)?,
    }
    // A script must not take "no reaps" for an answer when nothing could be looked at.
    if let Some(cause) = report.untested_selector.as_ref().filter(|_| report.pods_selected == 0) {
        bail!("no pod could be selected: {cause}");
    }
    let missing = report.not_evaluated.iter().filter(|group| group.cause.is_missing_series);
    match missing.max_by_key(|group| group.pods.len()) {
        Some(group) if report.pods_evaluated == 0 => bail!("no pod could be evaluated: {}", group.cause.detail),
        _ => Ok(()),
    }
}

fn from_recording(args: &Args, path: &Path, policies: &[Arc<Policy>]) -> Result<ReplayReport> {
    let (mut replay, failure) = (args.begin(policies, None)?, || format!("cannot replay {}", path.display()));
    let mut file = open(path, args.suggests()).with_context(failure)?;
    let played = recording::play(progress::reading(&file), &mut |stream, at, entry| replay.play(stream, at, entry));
    replay.flaw = played.with_context(failure)?;
    let (mut report, drafts) = ReplayReport::new(replay, policies, args.suggests())?;
    let promises = match report.promises(&drafts) {
        Some(promises) => promises,
        None => {
            let mut trial = Trial::new(&drafts, &Vec::from_iter(drafts.iter().map(|draft| draft.policy.clone())), None);
            // A recording that is still being made has grown since.
            let length = file.stream_position()?;
            file.rewind()?;
            let again = progress::reading(&file).take(length);
            recording::play(again, &mut |stream, at, entry| trial.play(stream, at, entry)).with_context(failure)?;
            trial.finish()
        }
    };
    report.suggestions = Suggestion::all(drafts, promises, |_| Vec::new())?;
    Ok(report)
}

/// A pipe that is to be read twice is copied to a temporary file.
fn open(path: &Path, is_read_twice: bool) -> Result<File> {
    let mut file = File::open(path)?;
    if !is_read_twice || file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile().context("cannot make a temporary copy of it")?;
    std::io::copy(&mut file, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}

async fn from_prometheus(args: &Args, server: Server, policies: &[Arc<Policy>]) -> Result<ReplayReport> {
    let to = whole_second(Timestamp::now());
    let from = to.checked_sub(args.since).context("--since is too long")?;
    let scope =
        QueryScope { matchers: Matchers::join(&args.matchers), pod_pattern: args.pod_pattern.as_ref(), from, to };
    let mut source = PrometheusSource::open(server, policies, scope).await?;
    let last_moments = Some(source.last_moments()?);
    let mut replay = args.begin(&source.policies(), last_moments)?;
    if !args.no_search
        && let Err(error) = source.search(replay.sweep.lowest_threshold(), progress::of("searching Prometheus")).await
    {
        output::remark(&format!("warning: the search failed, so every sample is read, which is much slower: {error}"));
    }
    let played = source
        .play(&mut |stream, at, entry| replay.play(stream, at, entry), progress::of("reading Prometheus"))
        .await?;
    (replay.flaw, replay.untested_selectors) = (source.flaw(), source.untested_selectors(&played));
    replay.missing_limits = replay.given.coverage().and_then(|coverage| played.missing_limits(coverage));
    replay.shortest_window = played.shortest_window();
    replay.notes = replay.given.coverage().map(|coverage| source.notes(&played, coverage)).unwrap_or_default();
    replay.notes.extend(replay.sweep.coarseness(played.shortest_window()));
    let (mut report, drafts) = ReplayReport::new(replay, policies, args.suggests())?;
    let promises = match report.promises(&drafts) {
        Some(promises) => promises,
        None => {
            let suggested = drafts.iter().map(|draft| source.in_place_of(&draft.given.id, &draft.policy));
            let mut trial = Trial::new(&drafts, &suggested.collect::<Result<Vec<_>>>()?, last_moments);
            source.skip_calm_pods();
            let progress = progress::of("replaying the suggestion");
            source.play(&mut |stream, at, entry| trial.play(stream, at, entry), progress).await?;
            source.flaw().into_iter().for_each(|flaw| report.add_flaw(flaw));
            trial.finish()
        }
    };
    report.suggestions = Suggestion::all(drafts, promises, |given| source.assumptions(given))?;
    Ok(report)
}
