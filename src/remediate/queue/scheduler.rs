//! One node's candidates, and which task is due for each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::entry::{Entry, Phase};
use super::pacing::{MAX_RUNNING, Shares, Work};
use super::shared_holds::{applies, are_siblings};
use crate::api::units::Seconds;
use crate::model::candidate::{Candidate, CandidateKey};
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Uid;
use crate::model::units::Now;
use crate::remediate::cluster::store::HotMarker;
use crate::remediate::remedies::remedy::Remedy;
use crate::remediate::remedies::replace::tracked::SwappedPods;
use crate::remediate::task::{Attempt, Finished, Resumed, Task, TaskResult};

/// No swap starts while this many of the same share are waiting. Each asks the API server every few seconds.
const MAX_SWAPS: usize = 8;
/// An entry that takes over another's hold is due this much later, by when that one has asked again.
const SHARED_HOLD_LAG: Duration = Duration::from_secs(2);
/// How many attempts may find their verdict out of date before that is reported as a hold.
const MAX_STALE: u8 = 3;

#[derive(Debug)]
pub struct RemediationQueue {
    entries: BTreeMap<CandidateKey, Entry>,
    /// Remedies between two steps, and when the next is due.
    remedies: Vec<(Attempt, Box<Remedy>, Duration)>,
    /// Markers to remove, and when.
    old_markers: Vec<(HotMarker, Duration)>,
    pub swapped: SwappedPods,
    running: usize,
    shares: Shares,
    dry_run: bool,
    stopping: bool,
    /// How long the other nodes get to mark their hot replicas after this one has.
    wait_for_markers: Duration,
    decisions: Vec<Decision>,
}

pub struct Step {
    /// To start now. Each must come back through [`RemediationQueue::finish`].
    pub tasks: Vec<Task>,
    /// Those made since the last step.
    pub decisions: Vec<Decision>,
}

impl RemediationQueue {
    pub fn new(dry_run: bool, sample_interval: Duration) -> RemediationQueue {
        RemediationQueue {
            entries: BTreeMap::new(),
            remedies: Vec::new(),
            old_markers: Vec::new(),
            swapped: SwappedPods::default(),
            running: 0,
            shares: Shares::default(),
            dry_run,
            stopping: false,
            wait_for_markers: sample_interval * 2 + Duration::from_secs(2),
            decisions: Vec::new(),
        }
    }

    /// Keeps each namespace's requests to the API server within its share.
    pub fn limit_requests(&mut self) {
        self.shares.limits_requests = true;
    }

    /// The pause has ended, so what it held need not wait for its next try.
    pub fn end_pause(&mut self, now: Now) {
        self.entries.values_mut().for_each(|entry| entry.end_wait(Reason::Paused, now.mono));
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.remedies.is_empty() && self.old_markers.is_empty() && self.swapped.is_empty()
    }

    pub fn holds(&self) -> impl Iterator<Item = (&Candidate, &Hold)> {
        self.entries.values().filter_map(|entry| Some((&entry.attempt.candidate, entry.hold()?)))
    }

    /// From now on only the remedies that have begun get tasks.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Takes over a marker that this node set before a restart. It is removed unless the pod is still hot.
    pub fn adopt(&mut self, marker: HotMarker, now: Now) {
        let current = self.entries.values().filter_map(|entry| entry.marker.as_ref());
        if !current.chain(self.old_markers.iter().map(|(old, _)| old)).any(|known| known.is_for_same_pod(&marker)) {
            let due = now.mono + marker.keep_for;
            self.old_markers.push((marker, due));
        }
    }

    /// Takes all of the node's candidates. The agent and replay both call this after every sample.
    pub fn step(&mut self, candidates: &[Candidate], now: Now) -> Step {
        self.update_entries(candidates, now);
        self.next_step(now)
    }

    /// The same, when a task has finished and the candidates are as they were.
    pub fn next_step(&mut self, now: Now) -> Step {
        let due = self.remedies.extract_if(.., |(.., due)| *due <= now.mono);
        let due = due.inspect(|(attempt, ..)| self.shares.start(attempt, None, now.mono));
        let mut tasks: Vec<Task> = due.map(|(attempt, remedy, _)| Task::Advance(attempt, remedy)).collect();
        if !self.stopping {
            let is_driven =
                |uid: &Uid| self.entries.iter().any(|((pod, _), entry)| pod == uid && entry.phase == Phase::Running);
            tasks.extend(
                self.swapped.take_due(now.mono, is_driven).into_iter().map(|pod| Task::Resume(pod, self.dry_run)),
            );
            self.start_attempts(&mut tasks, now);
            // Half of the room stays free for attempts.
            let room = (MAX_RUNNING / 2).saturating_sub(self.running + tasks.len());
            let due = self.old_markers.extract_if(.., |(_, due)| *due <= now.mono);
            tasks.extend(due.take(room).map(|(marker, _)| Task::Unmark(marker)));
        }
        self.running += tasks.len();
        Step { tasks, decisions: std::mem::take(&mut self.decisions) }
    }

    fn update_entries(&mut self, candidates: &[Candidate], now: Now) {
        for candidate in candidates {
            let dry_run = self.dry_run || candidate.policy.spec.dry_run;
            let entry = self.entries.entry(candidate.key()).or_insert_with(|| Entry::new(candidate, dry_run));
            entry.update(candidate, dry_run, now);
            if entry.phase == Phase::Waiting && !self.stopping {
                entry.ask_local_guards(now, &mut self.decisions);
            }
        }
        let current: HashSet<CandidateKey> = candidates.iter().map(Candidate::key).collect();
        self.entries.retain(|key, entry| {
            let candidate = &entry.attempt.candidate;
            // After a dry run's reap, the pod counts as calm, as its replacement would have been.
            let leaving = candidate.pod.terminating || entry.phase == Phase::Reaped;
            let uncounted = !current.contains(key) || !candidate.counts_as_hot();
            let stuck = current.contains(key) && uncounted && candidate.policy.spec.budget.max_hot_percent.is_some();
            if let Some(marker) = entry.marker.take_if(|_| leaving || uncounted) {
                let due = now.mono + if leaving || stuck { Duration::ZERO } else { marker.keep_for };
                self.old_markers.push((marker, due));
            }
            current.contains(key) || entry.phase == Phase::Running
        });
    }

    /// A pod has at most one attempt of each mode under way, however many policies select it.
    fn start_attempts(&mut self, tasks: &mut Vec<Task>, now: Now) {
        let pod_and_mode = |entry: &Entry| (entry.attempt.candidate.pod.uid.clone(), entry.attempt.mode());
        let mut under_way: HashSet<_> =
            self.entries.values().filter(|entry| entry.phase == Phase::Running).map(pod_and_mode).collect();
        let share =
            |Attempt { candidate, .. }: &Attempt| (candidate.pod.namespace.clone(), candidate.policy.id.is_cluster());
        let mut swaps: HashMap<_, usize> = HashMap::new();
        for (attempt, ..) in self.remedies.iter().filter(|(attempt, ..)| attempt.may_swap()) {
            *swaps.entry(share(attempt)).or_default() += 1;
        }
        let mut due =
            Vec::from_iter(self.entries.values_mut().filter_map(|entry| Some((entry.due_work(now.mono)?, entry))));
        // Markers go first, as an attempt must see them to tell an overload. Retries go last, and take turns. Otherwise
        // real policies go first, cluster-wide ones first among them, and then the pod that has been hot for longest.
        due.sort_by_key(|(work, Entry { attempt: Attempt { candidate, dry_run, .. }, due, .. })| {
            let turn = (*work == Work::Retry).then_some(*due);
            let longest = Reverse(candidate.evidence.duration_seconds);
            (*work != Work::Marker, turn, *dry_run, !candidate.policy.id.is_cluster(), longest)
        });
        for (work, entry) in due {
            if !self.shares.allows(&entry.attempt, work, self.running + tasks.len(), now.mono) {
                continue;
            }
            if work != Work::Marker && entry.attempt.may_swap() && swaps.get(&share(&entry.attempt)) >= Some(&MAX_SWAPS)
            {
                let detail = format!("{MAX_SWAPS} pods of its namespace are being replaced on this node already");
                let hold = Hold::new(Reason::Cooldown, detail).with_advice("Wait: it goes after one of them.");
                entry.due = entry.set_hold(hold, now.mono, &mut self.decisions);
            } else if under_way.insert(pod_and_mode(entry)) {
                self.shares.start(&entry.attempt, Some(work), now.mono);
                entry.phase = Phase::Running;
                tasks.push(entry.task());
            }
        }
    }

    pub fn finish(&mut self, finished: Finished, now: Now) {
        self.running -= 1;
        match &finished {
            Finished::Mark(attempt, marker) => self.shares.finish(attempt, marker.is_err(), now.mono),
            Finished::Attempt(attempt, result) => self.shares.finish(attempt, result.is_hold(), now.mono),
            Finished::Unmark(..) | Finished::Resume(..) => {}
        }
        match finished {
            Finished::Unmark(_, Ok(())) => {}
            Finished::Unmark(marker, Err(_)) => self.adopt(marker, now),
            Finished::Mark(attempt, Ok(marker)) => self.finish_attempt(attempt, TaskResult::Marked(marker), now),
            Finished::Mark(attempt, Err(hold)) => {
                if let Some(entry) = resume(&mut self.entries, &attempt) {
                    entry.mark_due = entry.set_hold(hold, now.mono, &mut self.decisions);
                }
            }
            Finished::Resume(uid, Resumed::Later(wait)) => self.swapped.look_again(&uid, now.mono + wait, None),
            Finished::Resume(uid, Resumed::Blocked(hold, wait)) => {
                self.swapped.look_again(&uid, now.mono + wait, Some(hold))
            }
            Finished::Resume(uid, Resumed::Undone(decision, wait)) => {
                self.swapped.look_again(&uid, now.mono + wait, None);
                self.decisions.push(*decision);
            }
            Finished::Resume(uid, Resumed::Remedy(attempt, remedy)) => {
                self.swapped.look_again(&uid, now.mono, None);
                self.entries
                    .entry(attempt.candidate.key())
                    .or_insert_with(|| Entry::new(&attempt.candidate, false))
                    .phase = Phase::Running;
                self.remedies.push((*attempt, remedy, now.mono));
            }
            Finished::Attempt(attempt, result) => self.finish_attempt(attempt, result, now),
        }
    }

    fn finish_attempt(&mut self, mut attempt: Attempt, result: TaskResult, now: Now) {
        let (hold, outcome) = match result {
            TaskResult::InProgress(remedy, wait) => {
                if let Some(entry) = self.entries.get_mut(&attempt.candidate.key()) {
                    entry.show(remedy.hold());
                }
                return self.remedies.push((attempt, remedy, now.mono + wait));
            }
            TaskResult::Reaped { replacements, summary } => {
                attempt.candidate.evidence.remedy = summary;
                let outcome = if attempt.dry_run { Outcome::WouldReap } else { Outcome::Reaped { replacements } };
                self.decisions.push(attempt.decision(outcome));
                return self.set_reaped(&attempt);
            }
            TaskResult::AlreadyReported => return self.set_reaped(&attempt),
            TaskResult::Marked(marker) => {
                self.old_markers.retain(|(old, _)| !old.is_for_same_pod(&marker));
                return match resume(&mut self.entries, &attempt) {
                    Some(entry) => (entry.marker, entry.due) = (Some(marker), now.mono + self.wait_for_markers),
                    None => self.adopt(marker, now),
                };
            }
            TaskResult::SwapUndone { cause, hold } => {
                let was_refused =
                    matches!(cause.reason, Reason::DisruptionBudget | Reason::ConflictingBudgets | Reason::Denied);
                self.decisions.push(attempt.decision(Outcome::SwapUndone(cause)));
                (Some(hold), was_refused.then_some(Outcome::Refused))
            }
            TaskResult::Stale => (None, None),
            TaskResult::Held(hold) => (Some(hold), None),
            TaskResult::Refused(hold) => (Some(hold), Some(Outcome::Refused)),
            TaskResult::Failed(hold) => (Some(hold), Some(Outcome::Failed)),
        };
        let Some(entry) = resume(&mut self.entries, &attempt) else { return };
        if hold.is_none() && entry.stale < MAX_STALE {
            entry.stale += 1;
            return entry.due = now.mono + entry.backoff(Seconds(4));
        }
        let hold = hold.unwrap_or_else(|| {
            Hold::new(Reason::Unconfirmed, "the pod or the policy keeps differing from what the agent judged")
        });
        // A dry run reports each kind of refusal once. Enforcement counts every request.
        let outcome = outcome.filter(|_| !attempt.dry_run || !entry.has_reported(hold.reason));
        self.decisions.extend(outcome.map(|outcome| attempt.decision(outcome)));
        entry.due = entry.set_hold(hold.clone(), now.mono, &mut self.decisions);
        // The policy may have been edited while the attempt was under way.
        if entry.attempt.candidate.policy == attempt.candidate.policy {
            let due = entry.due + SHARED_HOLD_LAG;
            self.share_hold(&hold, &attempt, due, now);
        }
    }

    fn share_hold(&mut self, hold: &Hold, asked: &Attempt, due: Duration, now: Now) {
        let key = asked.candidate.key();
        for (_, entry) in self.entries.iter_mut().filter(|(other, _)| **other != key) {
            if asked.workload.is_some() && are_siblings(&asked.candidate, &entry.attempt.candidate) {
                entry.attempt.workload.clone_from(&asked.workload);
                // If one replica's eviction is refused, the others ask with a dry run before they claim the turn.
                entry.attempt.preflight |= hold.reason == Reason::DisruptionBudget;
            }
            if applies(hold, asked, &entry.attempt) {
                entry.share_hold(hold, due, now.mono, &mut self.decisions);
            }
        }
    }

    /// A real reap ends all of the pod's entries, and a dry run's reap ends those of the same mode.
    fn set_reaped(&mut self, attempt: &Attempt) {
        resume(&mut self.entries, attempt);
        for ((pod, _), entry) in &mut self.entries {
            if *pod == attempt.candidate.pod.uid && (entry.attempt.mode() == attempt.mode() || !attempt.dry_run) {
                entry.set_reaped(attempt.dry_run);
            }
        }
    }
}

/// The entry whose task has ended, with what that task learned. There is none if the pod was reaped meanwhile.
fn resume<'a>(entries: &'a mut BTreeMap<CandidateKey, Entry>, attempt: &Attempt) -> Option<&'a mut Entry> {
    let entry = entries.get_mut(&attempt.candidate.key()).filter(|entry| entry.phase == Phase::Running)?;
    (entry.phase, entry.attempt.preflight) = (Phase::Waiting, attempt.preflight);
    entry.attempt.workload.clone_from(&attempt.workload);
    Some(entry)
}
