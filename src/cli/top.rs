//! `top`

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::connect::{self, AgentClient, PodScope};
use super::flags::{self, Output};
use super::output::{self, Table, Tone, figure, sparkline};
use crate::telemetry::state::{Filter, PodState, PolicyState};
use crate::text::span;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: PodScope,
    /// Keep showing it
    #[arg(short, long)]
    watch: bool,
    /// The time between refreshes
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = flags::interval)]
    interval: Duration,
    /// Show this many pods; 0 is all [default: 20, and all in JSON]
    #[arg(long, value_name = "NUMBER")]
    limit: Option<usize>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    client: connect::ConnectFlags,
}

/// Lower is nearer to being reaped.
fn distance(policy: &PolicyState) -> (u8, i64) {
    match policy.seconds_left {
        _ if policy.violating || policy.hold.is_some() => (0, policy.hold.is_some().into()),
        Some(left) => (1, (left * 1000.0) as i64),
        None => (
            2,
            policy
                .utilization
                .usage_percent
                .map_or(1, |percent| (percent as f64 * -1000.0 / policy.hot_percent()) as i64),
        ),
    }
}

fn nearest(pod: &PodState) -> Option<&PolicyState> {
    pod.policies.iter().min_by_key(|policy| distance(policy))
}

/// The nearest policy that enforces comes first. The nearest dry run follows if the pod is hot or held under it.
fn shown_policies(pod: &PodState) -> Vec<Option<&PolicyState>> {
    let nearest_of = |dry_run| pod.policies.iter().filter(|it| it.dry_run == dry_run).min_by_key(|it| distance(it));
    match (nearest_of(false), nearest_of(true)) {
        (Some(enforcing), Some(dry_run)) if distance(dry_run).0 < 2 => vec![Some(enforcing), Some(dry_run)],
        (enforcing, dry_run) => vec![enforcing.or(dry_run)],
    }
}

pub async fn main(args: Args) -> Result<()> {
    let Args { scope, watch, interval, limit, output: format, client } = args;
    let client = client.connect().await?;
    let limit = limit.or((format == Output::Text).then_some(20)).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let clear = if watch && format == Output::Text && output::is_terminal() { output::CLEAR } else { "" };
    show(&client, &scope, limit, format, clear).await?;
    if !watch {
        return Ok(());
    }
    loop {
        tokio::time::sleep(interval).await;
        match show(&client, &scope, limit, format, if clear.is_empty() { "\n" } else { clear }).await {
            Err(error) if error.is::<std::io::Error>() => return Err(error),
            Err(error) => output::remark(&format!("warning: {error:#}")),
            Ok(()) => {}
        }
    }
}

async fn show(client: &AgentClient, scope: &PodScope, limit: usize, format: Output, preface: &str) -> Result<()> {
    let filter = Filter { namespace: client.namespace(Some(scope)), pod: None };
    let (states, silent) = client.ask(scope.node.as_deref(), &filter).await?;
    let mut pods: Vec<PodState> = states.into_iter().flat_map(|state| state.pods).collect();
    pods.sort_by_cached_key(|pod| {
        let unselected = (3, (pod.utilization.usage_percent.unwrap_or(0) as i64).saturating_neg());
        let without_basis = pod.utilization.usage_millicores.filter(|_| pod.utilization.basis_millicores.is_none());
        (nearest(pod).map_or(unselected, distance), Reverse(without_basis), pod.namespace.clone(), pod.pod.clone())
    });
    let hidden = pods.split_off(limit.min(pods.len())).len();
    if format == Output::Json {
        let silent: Vec<_> =
            silent.iter().map(|one| json!({"agent": one.agent, "error": one.failure.to_string()})).collect();
        output::json(&json!({"pods": pods, "silentAgents": silent}))?;
    } else if pods.is_empty() {
        output::print(preface)?;
        output::remark(
            &filter
                .namespace
                .map_or("No pods.".into(), |namespace| format!("No pods in namespace {namespace}; -A shows all.")),
        );
    } else {
        output::print(&format!("{preface}{}", table(&pods, filter.namespace.is_none()).render()))?;
        if hidden > 0 {
            output::remark(&format!("and {hidden} more; --limit 0 shows all"));
        }
    }
    connect::warn_of(&silent);
    Ok(())
}

fn table(pods: &[PodState], with_namespace: bool) -> Table {
    let skipped = usize::from(!with_namespace);
    let headings =
        ["NAMESPACE", "POD", "USE", "BASIS", "USE%", "WINDOW", "THROTTLED", "POLICY", "LEFT", "DIAGNOSIS", "HOLD"];
    let mut table = Table::new(headings.into_iter().skip(skipped));
    for (pod, policy) in pods.iter().flat_map(|pod| shown_policies(pod).into_iter().map(move |policy| (pod, policy))) {
        let utilization = policy.map_or(&pod.utilization, |policy| &policy.utilization);
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let container =
            policy.and_then(|policy| policy.container.as_ref()).map(|name| format!("/{name}")).unwrap_or_default();
        let left = policy.and_then(|policy| policy.seconds_left);
        let coming = policy.filter(|_| left.is_some()).and_then(|policy| {
            policy.would_hold.as_ref().map(|hold| hold.reason.as_str()).or(policy.dry_run.then_some("dry_run"))
        });
        let hold = policy.and_then(|policy| policy.hold.as_ref()).map(|hold| hold.reason.clone());
        let tone = match policy.map(distance) {
            Some((0, _)) => Tone::Alarm,
            Some((1, _)) => Tone::Warning,
            _ => Tone::Plain,
        };
        let basis_name = if utilization.is_of_threshold_cpu() { "thresholdCpu=" } else { "" };
        let cells = [
            pod.namespace.clone(),
            format!("{}{container}", pod.pod),
            figure(utilization.usage_millicores, "m"),
            format!("{basis_name}{}", figure(utilization.basis_millicores, "m")),
            utilization.unknown.clone().unwrap_or_else(|| figure(utilization.usage_percent, "%")),
            or_dash(policy.map(|policy| sparkline(&policy.plot, 3, policy.hot_percent().max(100.0)))),
            figure(utilization.throttled_percent, "%"),
            or_dash(policy.map(|policy| policy.policy.clone())),
            or_dash(left.map(span)),
            or_dash(
                policy.and_then(|policy| policy.diagnosis.as_ref()).map(|diagnosis| diagnosis.verdict.name().into()),
            ),
            or_dash(hold.or(coming.map(|reason| format!("({reason})")))),
        ];
        table.row(tone, cells.into_iter().skip(skipped));
    }
    table
}
