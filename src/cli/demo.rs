//! `demo`

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::output::{self, Table, Tone};
use crate::agent::{Agent, Origin, Settings, signalled};
use crate::clock;
use crate::local::demo::{CAST, FOR_SECONDS, Stage};
use crate::remediate::task::{News, Notice};
use crate::telemetry;
use crate::telemetry::state::{Filter, State};

const LENGTH: Duration = Duration::from_secs(17);
/// Far below the sample interval, so that a sample covers nearly the time that it should.
const DRIVE: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Args {
    /// Keep running until interrupted, for scraping or for `top --url`
    #[arg(long)]
    keep: bool,
    /// Where to serve metrics [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", hide_default_value = true)]
    listen: String,
}

pub async fn main(args: Args) -> Result<()> {
    let stop = signalled()?;
    let mut stage = Stage::new().context("cannot make the fake cgroupfs")?;
    let origin = Origin::Files { paths: vec![stage.manifest()], node: None };
    let interval = Duration::from_secs(1);
    let agent = Agent::start(Settings { origin, cgroup_root: stage.cgroup_root(), interval, dry_run: false }).await?;
    let listener = telemetry::bind(&args.listen).await?;
    let url = format!("http://{}", listener.local_addr()?);

    let mut cast = Table::new(["POD", "WHAT IT DOES"]);
    CAST.iter().for_each(|actor| cast.row(Tone::Plain, [actor.name.into(), actor.story.into()]));
    output::print(&format!(
        "The real agent, on a fake cgroupfs. Its policy reaps a pod that stays at its CPU limit for {FOR_SECONDS}s.\n\
         Metrics are at {url}/metrics\n\n{}\n",
        cast.render()
    ))?;

    let began = clock::mono();
    let news = RefCell::new(Vec::new());
    let drive = async {
        loop {
            stage.advance(clock::mono() - began).context("cannot write to the fake cgroupfs")?;
            tokio::time::sleep(DRIVE).await;
        }
    };
    let show = async {
        narrate(&agent, began, &news).await?;
        if args.keep {
            output::print(&format!("\nStill running. Try: cpu-reaper top --url {url}\n"))?;
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        ended = agent.run(listener, stop, |notice| news.borrow_mut().extend(words(notice))) => ended,
        ended = drive => ended,
        ended = show => ended,
    }
}

fn words(notice: &Notice) -> Option<String> {
    let (pod, evidence) = (&notice.suspect.pod.name, &notice.suspect.evidence);
    match &notice.news {
        News::Reaped { .. } => Some(format!("      {pod} is reaped: it {evidence}")),
        News::Held(hold) => Some(format!("      {pod} is held ({}): {}", hold.reason.name(), hold.detail)),
        News::Missed(_) => None,
    }
}

async fn narrate(agent: &Agent, began: Duration, news: &RefCell<Vec<String>>) -> Result<()> {
    let row = |time: &str, cells: [String; CAST.len()]| {
        format!("{time:>4}  {}", cells.map(|cell| format!("{cell:<18}")).concat().trim_end())
    };
    output::lines(&[row("TIME", CAST.map(|actor| actor.name.to_uppercase()))])?;
    let mut fates = Vec::new();
    for second in 1..=LENGTH.as_secs() {
        // Half-way between two samples.
        tokio::time::sleep((began + Duration::from_millis(second * 1000 + 500)).saturating_sub(clock::mono())).await;
        let Some(snapshot) = agent.board.snapshot().await else { continue };
        let state = State::new(&agent.board, &snapshot.report, &Filter::default());
        let watch = |name: &str| state.pods.iter().find(|pod| pod.pod == name).and_then(|pod| pod.policies.first());
        let cells = CAST.map(|actor| match watch(actor.name) {
            None => "gone".into(),
            Some(watch) if watch.over_seconds > 0.0 => {
                format!("{:>4} hot {:.0}s", output::figure(watch.level.usage_percent, "%"), watch.over_seconds)
            }
            Some(watch) => format!("{:>4}", output::figure(watch.level.usage_percent, "%")),
        });
        output::lines(&[vec![row(&format!("{second}s"), cells)], news.take()].concat())?;
        let fate = |name: &str| match watch(name).map(|watch| &watch.hold) {
            _ if state.reaps.iter().any(|past| past.reap.pod == name) => format!("{name} was reaped"),
            Some(Some(hold)) => format!("{name} was held ({})", hold.reason),
            _ => format!("{name} was left alone"),
        };
        fates = CAST.map(|actor| fate(actor.name)).into();
    }
    ensure!(!fates.is_empty(), "the agent took no sample");
    output::print(&format!("\nResult: {}.\n", fates.join("; ")))
}
