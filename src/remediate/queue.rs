//! The open cases: which suspects are due an attempt, which are held, and what has been said of them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::api::units::Seconds;
use crate::model::candidate::{Candidate, CandidateKey};
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::units::Now;
use crate::remediate::local_guards::local_guards;
use crate::remediate::task::{Attempt, Finished, HotMarker, Task, TaskResult};
use crate::text::digest;

/// Jobs in flight at once, so that a node full of runaways does not flood the API server.
const MAX_BUSY: usize = 8;
/// Attempts that may find their verdict out of date before that is worth telling.
const MAX_STALE: u8 = 3;

#[derive(Debug)]
struct Entry {
    attempt: Attempt,
    hold: Option<Hold>,
    /// Whether `hold` comes from the screen, which is consulted on every pass.
    screened: bool,
    announced: Vec<Reason>,
    due: Duration,
    marker: Option<HotMarker>,
    mark_due: Duration,
    stale: u8,
    busy: bool,
    /// The pod has been reaped, for real or in the dry run that this case is.
    closed: bool,
    /// The judge still suspects it. A case that is not is dropped once it is no longer busy.
    current: bool,
}

#[derive(Debug)]
pub struct RemediationQueue {
    entries: BTreeMap<CandidateKey, Entry>,
    /// Marks to take out of their census, and when.
    stale_markers: Vec<(HotMarker, Duration)>,
    busy: usize,
    dry_run: bool,
    /// How long the other nodes get to mark their hot replicas after this one has.
    settle: Duration,
    decisions: Vec<Decision>,
}

impl RemediationQueue {
    pub fn new(dry_run: bool, sample_interval: Duration) -> RemediationQueue {
        let settle = sample_interval * 2 + Duration::from_secs(2);
        RemediationQueue {
            entries: BTreeMap::new(),
            stale_markers: Vec::new(),
            busy: 0,
            dry_run,
            settle,
            decisions: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.stale_markers.is_empty()
    }

    pub fn holds(&self) -> impl Iterator<Item = (&Candidate, &Hold)> {
        self.entries.values().filter_map(|entry| Some((&entry.attempt.candidate, entry.hold.as_ref()?)))
    }

    #[cfg(test)]
    pub fn hold(&self, key: &CandidateKey) -> Option<&Hold> {
        self.entries.get(key)?.hold.as_ref()
    }

    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions)
    }

    /// Takes over a mark that this node made before a restart. It goes unless the pod is still hot.
    pub fn adopt(&mut self, marker: HotMarker, now: Now) {
        let known = self
            .entries
            .values()
            .filter_map(|entry| entry.marker.as_ref())
            .chain(self.stale_markers.iter().map(|(marker, _)| marker));
        if !known.into_iter().any(|known| same(known, &marker)) {
            let due = now.mono + marker.keep_for;
            self.stale_markers.push((marker, due));
        }
    }

    /// Takes the judge's whole list of suspects.
    pub fn review(&mut self, candidates: &[Candidate], now: Now) {
        self.entries.values_mut().for_each(|entry| entry.current = false);
        for candidate in candidates {
            let dry_run = self.dry_run || candidate.policy.spec.dry_run;
            let entry = self.entries.entry(candidate.key()).or_insert_with(|| Entry::new(candidate, dry_run));
            let edited = entry.attempt.candidate.policy != candidate.policy;
            if edited {
                (entry.due, entry.attempt.tries) = (now.mono, 0);
            }
            if entry.attempt.dry_run != dry_run {
                (entry.closed, entry.hold, entry.attempt.dry_run) = (false, None, dry_run);
                entry.announced.clear();
            }
            entry.attempt.candidate = candidate.clone();
            entry.current = true;
        }
        self.entries.retain(|_, entry| {
            let candidate = &entry.attempt.candidate;
            // After a dry run's reap, the pod stands in for its calm replacement.
            let leaving = candidate.pod.terminating || entry.closed;
            let uncounted = !entry.current || !candidate.counts_as_hot();
            let stuck = entry.current && uncounted && candidate.policy.spec.budget.max_hot_percent.is_some();
            if let Some(marker) = entry.marker.take_if(|_| leaving || uncounted) {
                let due = now.mono + if leaving || stuck { Duration::ZERO } else { marker.keep_for };
                self.stale_markers.push((marker, due));
            }
            entry.current || entry.busy
        });
    }

    /// The jobs to start now. Each must come back through `finish`.
    pub fn due(&mut self, now: Now) -> Vec<Task> {
        let mut tasks = Vec::new();
        let turn = |entry: &Entry| (entry.attempt.candidate.pod.uid.clone(), entry.attempt.dry_run);
        let mut taken: HashSet<_> = self.entries.values().filter(|entry| entry.busy).map(turn).collect();
        // Real policies go first, and among them the pod that has been hot for longest.
        let mut entries: Vec<&mut Entry> =
            self.entries.values_mut().filter(|entry| entry.current && !entry.busy).collect();
        entries.sort_by_key(|entry| {
            (entry.attempt.dry_run, std::cmp::Reverse(entry.attempt.candidate.evidence.duration_seconds))
        });
        for entry in entries {
            let task = entry.next_job(now, &mut self.decisions);
            if let Some(task) = task.filter(|_| self.busy + tasks.len() < MAX_BUSY && taken.insert(turn(entry))) {
                entry.busy = true;
                tasks.push(task);
            }
        }
        let room = MAX_BUSY.saturating_sub(self.busy + tasks.len());
        tasks.extend(
            self.stale_markers
                .extract_if(.., |(_, due)| *due <= now.mono)
                .take(room)
                .map(|(marker, _)| Task::Unmark(marker)),
        );
        self.busy += tasks.len();
        tasks
    }

    pub fn finish(&mut self, Finished { task, outcome }: Finished, now: Now) {
        self.busy -= 1;
        let (attempt, marking) = match task {
            Task::Unmark(_) if outcome == TaskResult::Unmarked => return,
            Task::Unmark(marker) => return self.adopt(marker, now),
            Task::Reap(attempt) => (attempt, false),
            Task::Mark(attempt) => (attempt, true),
        };
        if matches!(outcome, TaskResult::Reaped { .. } | TaskResult::Gone) {
            self.close(&attempt);
        }
        let Some(entry) = self.entries.get_mut(&attempt.candidate.key()) else { return };
        (entry.busy, entry.attempt.preflight) = (false, attempt.preflight);
        entry.attempt.workload.clone_from(&attempt.workload);
        let (hold, missed) = match outcome {
            TaskResult::Reaped { strikes } => {
                let outcome =
                    if attempt.dry_run { Outcome::WouldReap } else { Outcome::Reaped { replacements: strikes } };
                return self.decisions.push(decision(&attempt, outcome));
            }
            TaskResult::Gone | TaskResult::Unmarked => return,
            TaskResult::Stale if entry.stale < MAX_STALE => {
                entry.stale += 1;
                return entry.due = now.mono + entry.backoff(4);
            }
            TaskResult::Stale => (
                Hold::new(Reason::Unconfirmed, "the pod or the policy keeps differing from what the agent judged"),
                None,
            ),
            TaskResult::Marked(marker) => {
                self.stale_markers.retain(|(leaving, _)| !same(leaving, &marker));
                return (entry.marker, entry.due) = (Some(marker), now.mono + self.settle);
            }
            TaskResult::Held(hold) => (hold, None),
            TaskResult::Refused(hold) => (hold, Some(Outcome::Refused)),
            TaskResult::Failed(hold) => (hold, Some(Outcome::Failed)),
        };
        let hold = entry.hold.clone().filter(|held| held.outlasts(&hold)).unwrap_or(hold);
        if entry.hold.as_ref().is_some_and(|held| held.reason != hold.reason) {
            entry.attempt.tries = 0;
        }
        let due = now.mono + entry.retry_after(&hold);
        *(if marking { &mut entry.mark_due } else { &mut entry.due }) = due;
        // A dry run reports each refusal once; the real thing counts every request.
        if let Some(result) = missed.filter(|_| !attempt.dry_run || !entry.announced.contains(&hold.reason)) {
            self.decisions.push(decision(&attempt, result));
        }
        if entry.attempt.candidate.violating || entry.hold.is_some() {
            entry.set_hold(hold, &mut self.decisions);
        }
    }

    /// Ends every case that the removal of this pod settles.
    fn close(&mut self, attempt: &Attempt) {
        for ((pod, _), entry) in &mut self.entries {
            if *pod == attempt.candidate.pod.uid && (entry.attempt.dry_run || !attempt.dry_run) {
                entry.closed = true;
                entry.hold = attempt
                    .dry_run
                    .then(|| Hold::new(Reason::DryRun, "it would have been reaped, but this is a dry run"));
            }
        }
    }
}

impl Entry {
    fn new(candidate: &Candidate, dry_run: bool) -> Entry {
        Entry {
            attempt: Attempt { candidate: candidate.clone(), dry_run, workload: None, tries: 0, preflight: false },
            hold: None,
            screened: false,
            announced: Vec::new(),
            due: Duration::ZERO,
            marker: None,
            mark_due: Duration::ZERO,
            stale: 0,
            busy: false,
            closed: false,
            current: true,
        }
    }

    fn next_job(&mut self, now: Now, decisions: &mut Vec<Decision>) -> Option<Task> {
        let Candidate { pod, policy, violating, .. } = self.attempt.candidate.clone();
        if self.closed {
            return None;
        }
        if violating {
            let screened = local_guards(&pod, &policy, now.wall).err().or(self.attempt.candidate.diagnosis_hold());
            if std::mem::replace(&mut self.screened, screened.is_some()) && screened.is_none() {
                self.hold = None;
            }
            if let Some(hold) = screened {
                self.set_hold(hold, decisions);
            }
        }
        // A protected replica that is hot is a sign of overload like any other.
        let counted = self.attempt.candidate.counts_as_hot() && !policy.spec.suspend && !pod.terminating;
        if counted && self.marker.is_none() {
            (self.mark_due <= now.mono).then(|| Task::Mark(self.attempt.clone()))
        } else {
            (violating && !self.screened && self.due <= now.mono).then(|| Task::Reap(self.attempt.clone()))
        }
    }

    fn set_hold(&mut self, hold: Hold, decisions: &mut Vec<Decision>) {
        if !self.announced.contains(&hold.reason) && hold.reason != Reason::Terminating {
            self.announced.push(hold.reason);
            decisions.push(decision(&self.attempt, Outcome::Held(hold.clone())));
        }
        self.hold = Some(hold);
    }

    fn retry_after(&mut self, hold: &Hold) -> Duration {
        match (hold.lapses_in, hold.reason) {
            // Look again before then all the same: someone may have deleted the Lease.
            (Some(seconds), _) => seconds.clamp(Seconds(1), Seconds(60)).duration(),
            // Only a person can mend this, so asking often is no use.
            (None, Reason::ConflictingBudgets) => Duration::from_secs(300),
            (None, Reason::Paused | Reason::Cooldown | Reason::NotReady) => self.backoff(8),
            (None, _) => self.backoff(30),
        }
    }

    /// Doubles from a second up to `most`, less up to a quarter so that nodes drift apart.
    fn backoff(&mut self, most: u64) -> Duration {
        let tries = self.attempt.tries;
        self.attempt.tries = tries.saturating_add(1);
        let spread = digest(&[&tries.to_string(), &self.attempt.candidate.pod.uid]) % 250;
        Duration::from_millis((1 << tries.min(16)).min(most) * (1000 - spread))
    }
}

fn same(a: &HotMarker, b: &HotMarker) -> bool {
    (&a.census, &a.tag) == (&b.census, &b.tag)
}

fn decision(attempt: &Attempt, outcome: Outcome) -> Decision {
    Decision {
        candidate: attempt.candidate.clone(),
        workload: attempt.workload.clone(),
        dry_run: attempt.dry_run,
        outcome,
    }
}
