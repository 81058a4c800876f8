//! `demo`

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::output::{self, Table, Tone};
use super::signals::signalled;
use crate::agent::{Agent, Origin, Settings};
use crate::clock;
use crate::local::demo::{FOR_SECONDS, FakeNode, PODS};
use crate::model::decision::{Decision, Outcome};
use crate::telemetry;
use crate::telemetry::AgentView;
use crate::telemetry::state::{self, Filter};

const LENGTH: Duration = Duration::from_secs(24);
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
    let mut node = FakeNode::new().context("cannot make the fake cgroupfs")?;
    let origin = Origin::Files { paths: vec![node.manifest()], node: None };
    // Short samples shorten the calm past that a diagnosis needs, and so the demo.
    let interval = Duration::from_millis(250);
    let agent = Agent::start(Settings {
        origin,
        cgroup_root: node.cgroup_root(),
        proc_root: Some(node.proc_root()),
        inspector_socket: Some(node.inspector_socket()),
        interval,
        dry_run: false,
    })
    .await?;
    let listener = telemetry::bind(&args.listen).await?;
    let url = format!("http://{}", listener.local_addr()?);

    let mut table = Table::new(["POD", "WHAT IT DOES"]);
    PODS.iter().for_each(|pod| table.row(Tone::Plain, [pod.name.into(), pod.explanation.into()]));
    output::print(&format!(
        "The real agent, on a fake node. Its policy reaps a pod that stays at its CPU limit for {FOR_SECONDS}s, if it is stuck.\n\
         Metrics are at {url}/metrics\n\n{}\n",
        table.render()
    ))?;

    let began = clock::mono();
    let lines = RefCell::new(Vec::new());
    let drive = async {
        loop {
            node.advance(clock::mono() - began).context("cannot write to the fake cgroupfs")?;
            tokio::time::sleep(DRIVE).await;
        }
    };
    let show = async {
        narrate(&agent, began, &lines).await?;
        if args.keep {
            output::print(&format!("\nStill running. Try: cpu-reaper top --url {url}\n"))?;
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    tokio::select! {
        ended = agent.run(listener, stop, |decision| lines.borrow_mut().extend(words(decision))) => ended,
        ended = drive => ended,
        ended = show => ended,
    }
}

fn words(decision: &Decision) -> Vec<String> {
    let (pod, evidence) = (&decision.candidate.pod.name, &decision.candidate.evidence);
    match &decision.outcome {
        Outcome::Reaped { .. } => {
            let diagnosis = evidence.diagnosis.iter().flat_map(output::diagnosis).map(|line| format!("      {line}"));
            [format!("      {pod} is reaped: it {evidence}")].into_iter().chain(diagnosis).collect()
        }
        Outcome::Held(hold) => vec![format!("      {pod} is held ({}): {}", hold.reason.name(), hold.detail)],
        _ => Vec::new(),
    }
}

async fn narrate(agent: &Agent, began: Duration, lines: &RefCell<Vec<String>>) -> Result<()> {
    let row = |time: &str, cells: [String; PODS.len()]| {
        format!("{time:>4}  {}", cells.map(|cell| format!("{cell:<16}")).concat().trim_end())
    };
    output::lines(&[row("TIME", PODS.map(|pod| pod.name.to_uppercase()))])?;
    let mut results = Vec::new();
    for second in 1..=LENGTH.as_secs() {
        // Between two samples.
        tokio::time::sleep((began + Duration::from_millis(second * 1000 + 225)).saturating_sub(clock::mono())).await;
        let current = agent.state.current().await;
        let Some(pods) = state::pods(&current, &Filter::default()).map(Vec::from_iter) else { continue };
        let window = |name: &str| pods.iter().find(|pod| pod.pod == name).and_then(|pod| pod.policies.first());
        let cells = PODS.map(|pod| match window(pod.name) {
            None => "gone".into(),
            Some(window) if window.over_seconds > 0.0 => {
                format!("{:>4} hot {:.0}s", output::figure(window.utilization.usage_percent, "%"), window.over_seconds)
            }
            Some(window) => format!("{:>4}", output::figure(window.utilization.usage_percent, "%")),
        });
        output::lines(&[vec![row(&format!("{second}s"), cells)], lines.take()].concat())?;
        let result = |name: &str| match window(name).map(|window| &window.hold) {
            _ if current.history.reaps.iter().any(|past| past.reap.pod == name) => format!("{name} was reaped"),
            Some(Some(hold)) => format!("{name} was held ({})", hold.reason),
            _ => format!("{name} was left alone"),
        };
        results = PODS.map(|pod| result(pod.name)).into();
    }
    ensure!(!results.is_empty(), "the agent took no sample");
    output::print(&format!("\nResult: {}.\n", results.join("; ")))
}
