//! Log set-up, and the line that each decision leaves.

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::json::PrintableJson;
use super::log_queue::LogQueue;
pub use super::log_queue::flush;
use crate::api::diagnosis::{Diagnosis, HotThread};
use crate::model::decision::{Decision, ReapResult};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logging never blocks. Call [`flush`] before the process exits.
pub fn init(format: LogFormat, level: Level) {
    // Libraries log the failures that the agent reports anyway, and with less context.
    let mut filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    if level == Level::TRACE {
        filter = filter.with_default(Level::DEBUG);
    }
    let queue = LogQueue::start();
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.with_writer(move || queue.clone()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_writer(move || PrintableJson(queue.clone())).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Text fields are passed as strings, never through `%`, so that the formatter quotes and escapes them.
pub fn decision(decision: &Decision) {
    let (pod, policy, evidence) = (&decision.candidate.pod, &decision.candidate.policy, &decision.candidate.evidence);
    let (hold, diagnosis) = (decision.cause(), evidence.diagnosis.as_ref());
    let threads = diagnosis.map(|diagnosis| &diagnosis.threads).filter(|threads| !threads.is_empty());
    let stack = diagnosis.and_then(|diagnosis| diagnosis.stack.as_ref());
    tracing::info!(
        namespace = pod.namespace,
        pod = pod.name,
        uid = &*pod.uid,
        policy = policy.id.name,
        workload = decision.workload.as_ref().map(|workload| workload.title()),
        action = policy.spec.action.name(),
        result = decision.result().map(ReapResult::name),
        reason = hold.map(|hold| hold.reason.name()),
        detail = hold.map(|hold| hold.detail.as_str()),
        dry_run = decision.dry_run,
        replacements_reaped = decision.replacements_reaped(),
        usage_millicores = evidence.usage_millicores,
        usage_percent = evidence.usage_percent,
        measured_percent = evidence.measured_percent,
        starved_millicores = evidence.starved_millicores,
        basis_millicores = evidence.basis_millicores,
        basis_source = evidence.basis_source,
        threshold_percent = evidence.threshold_percent,
        duration_seconds = evidence.duration_seconds,
        throttled_percent = evidence.throttled_percent,
        hottest_container = evidence.hottest_container,
        remedy = evidence.remedy,
        diagnosis = diagnosis.map(|diagnosis| diagnosis.verdict.name()),
        sign = diagnosis.and_then(|diagnosis| diagnosis.sign.as_deref()),
        diagnosis_reason = diagnosis.map(|diagnosis| diagnosis.reason.as_str()),
        location = diagnosis.and_then(Diagnosis::location),
        stack = stack.filter(|stack| !stack.frames.is_empty()).map(|stack| stack.frames.join("; ")),
        stack_note = stack.and_then(|stack| stack.note.as_deref()),
        container = diagnosis.and_then(|diagnosis| diagnosis.container.as_deref()),
        image = diagnosis.and_then(|diagnosis| diagnosis.image.as_deref()),
        threads = threads.map(|threads| threads.iter().map(HotThread::to_string).collect::<Vec<_>>().join("; ")),
        calm_sent_bytes_per_second = diagnosis.and_then(|diagnosis| diagnosis.calm_sent_bytes_per_second),
        hot_sent_bytes_per_second = diagnosis.and_then(|diagnosis| diagnosis.hot_sent_bytes_per_second),
        "{}",
        decision.log_message()
    );
}
