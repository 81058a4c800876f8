//! What telemetry reads: a copy of the agent's state at one moment.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prometheus::{Histogram, HistogramOpts};
use tokio::sync::mpsc;

use super::history::DecisionHistory;
use crate::api::diagnosis::Verdict;
use crate::detect::report::NodeReport;
use crate::feed::SourceHealth;
use crate::model::candidate::{Candidate, CandidateKey};
use crate::model::hold::Hold;
use crate::model::inspection::InspectorStatus;
use crate::model::pod::Pod;
use crate::model::policy::Policy;

/// What is fixed when the agent starts.
#[derive(Clone, Debug)]
pub struct AgentInfo {
    pub node: String,
    pub cgroup_version: &'static str,
    pub interval: Duration,
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub struct LoopStats {
    pub duration: Histogram,
    pub lateness: Histogram,
    pub skipped: u64,
    pub read_errors: u64,
    pub full_walks: u64,
}

impl Default for LoopStats {
    fn default() -> LoopStats {
        let histogram = |name: &str, help: &str| {
            let options = HistogramOpts::new(name, help).buckets(vec![0.001, 0.005, 0.02, 0.05, 0.25, 1.0]);
            Histogram::with_opts(options).expect("the name and the buckets are valid")
        };
        LoopStats {
            duration: histogram("cpu_reaper_sample_duration_seconds", "Time to read and judge every pod once."),
            lateness: histogram("cpu_reaper_sample_lateness_seconds", "How long after it was due a sample began."),
            skipped: 0,
            read_errors: 0,
            full_walks: 0,
        }
    }
}

/// The sampler's part of the state.
#[derive(Debug)]
pub struct Snapshot {
    pub report: NodeReport,
    pub stats: LoopStats,
    pub inspector: InspectorHealth,
}

/// What came of the latest question for the inspector's status.
#[derive(Clone, Debug)]
pub enum InspectorHealth {
    Off,
    Down,
    Up(InspectorStatus),
}

/// A pod that a policy holds.
#[derive(Debug)]
pub struct Held {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub hold: Hold,
    pub diagnosis: Verdict,
    pub sign: String,
    pub location: String,
}

impl Held {
    pub fn new(candidate: &Candidate, hold: &Hold) -> Held {
        Held {
            pod: candidate.pod.clone(),
            policy: candidate.policy.clone(),
            hold: hold.clone(),
            diagnosis: candidate.verdict(),
            sign: candidate.sign().into(),
            location: candidate.location().into(),
        }
    }
}

#[derive(Debug)]
pub struct CurrentState {
    pub info: AgentInfo,
    /// Absent while the sampler does not answer.
    pub snapshot: Option<Snapshot>,
    pub paused: bool,
    pub since_last_sample: Duration,
    pub held: BTreeMap<CandidateKey, Held>,
    pub history: Rc<DecisionHistory>,
    pub sources: BTreeMap<&'static str, SourceHealth>,
}

pub struct Health {
    /// The time since the last sample, if that is too long.
    pub stalled_for: Option<Duration>,
    /// A line for each source that has never been read.
    pub waiting_for: Vec<String>,
    /// Changes with every sample and every decision.
    pub revision: (Duration, u64),
}

/// The agent, as the HTTP server sees it.
pub trait AgentView: 'static {
    const LONGEST_RECORDING: Duration;

    fn health(&self) -> Health;

    async fn current(&self) -> CurrentState;

    /// Starts a recording and gives its bytes, unless too many are running.
    async fn record(&self, duration: Duration, namespace: Option<String>) -> Option<mpsc::Receiver<Bytes>>;
}
