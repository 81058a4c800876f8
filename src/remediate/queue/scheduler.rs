//! Starts the tasks that are due, and turns their endings into decisions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::entry::QueueEntry;
use super::overlap::EnforcedViolations;
use super::pacing::{MAX_RUNNING, MAX_WAITING_REMEDIES, SHARED_HOLD_LAG, Shares, Work, backoff};
use super::shared_holds::{applies, are_siblings};
use super::state::{EntryState, Event};
use crate::api::units::Seconds;
use crate::model::candidate::{Candidate, CandidateKey};
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Uid;
use crate::model::units::Now;
use crate::remediate::attempt::Attempt;
use crate::remediate::cluster::store::HotMarker;
use crate::remediate::ending::Ending;
use crate::remediate::remedies::remedy::RunningRemedy;
use crate::remediate::remedies::replace::resume::Resumed;
use crate::remediate::remedies::replace::tracked::SwappedPods;
use crate::remediate::task::{Finished, Task};

/// How many attempts may find their verdict out of date before that is reported as a hold.
const MAX_STALE: u8 = 3;

#[derive(Debug, Default)]
pub struct RemediationQueue {
    entries: BTreeMap<CandidateKey, QueueEntry>,
    /// Remedies between two steps, and when the next is due.
    remedies: Vec<(Attempt, Box<RunningRemedy>, Duration)>,
    /// The hot periods whose ending has been reported. Each is a candidate for several samples.
    reported_endings: HashSet<CandidateKey>,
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

pub struct TasksAndDecisions {
    /// To start now. Each must come back through [`RemediationQueue::finish`].
    pub tasks: Vec<Task>,
    /// The decisions made since the last step.
    pub decisions: Vec<Decision>,
}

impl RemediationQueue {
    pub fn new(dry_run: bool, sample_interval: Duration) -> RemediationQueue {
        let wait_for_markers = sample_interval * 2 + Duration::from_secs(2);
        RemediationQueue { dry_run, wait_for_markers, ..RemediationQueue::default() }
    }

    /// Keeps each namespace's requests to the API server within its share.
    pub fn limit_requests(&mut self) {
        self.shares.limits_requests = true;
    }

    /// The pause has ended, so what it held need not wait for its next try.
    pub fn end_pause(&mut self, now: Now) {
        let is_paused =
            |entry: &&mut QueueEntry| entry.state().hold().is_some_and(|hold| hold.reason == Reason::Paused);
        self.entries.values_mut().filter(is_paused).for_each(|entry| entry.apply(Event::Hurried, now.mono));
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.remedies.is_empty() && self.old_markers.is_empty() && self.swapped.is_empty()
    }

    /// The present holds, with at most one for each pod and policy.
    pub fn holds(&self) -> impl Iterator<Item = (&Candidate, &Hold)> {
        let held = self.entries.values().filter_map(|entry| Some((&entry.attempt.candidate, entry.state().hold()?)));
        let is_unfinished =
            |candidate: &Candidate| self.swapped.holds().any(|(other, _)| other.key() == candidate.key());
        held.filter(move |(candidate, _)| !is_unfinished(candidate)).chain(self.swapped.holds())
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
    pub fn step(&mut self, candidates: &[Candidate], now: Now) -> TasksAndDecisions {
        let (ended, hot): (Vec<_>, Vec<_>) = candidates.iter().partition(|candidate| candidate.ending.is_some());
        self.report_endings(&ended);
        self.update_entries(&hot, now);
        self.next_step(now)
    }

    /// The same, when a task has finished and the candidates are as they were.
    pub fn next_step(&mut self, now: Now) -> TasksAndDecisions {
        let due = self.remedies.extract_if(.., |(.., due)| *due <= now.mono);
        let due = due.inspect(|(attempt, ..)| self.shares.start(attempt, None, now.mono));
        let mut tasks: Vec<Task> = due.map(|(attempt, remedy, _)| Task::Advance(attempt, remedy)).collect();
        if !self.stopping {
            let is_driven =
                |uid: &Uid| self.entries.iter().any(|((pod, _), entry)| pod == uid && entry.is_attempting());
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
        TasksAndDecisions { tasks, decisions: std::mem::take(&mut self.decisions) }
    }

    fn report_endings(&mut self, ended: &[&Candidate]) {
        let before = std::mem::replace(&mut self.reported_endings, ended.iter().map(|it| it.key()).collect());
        for candidate in ended.iter().filter(|candidate| !before.contains(&candidate.key())) {
            let attempt = Attempt::new((*candidate).clone(), self.dry_run || candidate.policy.spec.dry_run);
            self.decisions.extend(candidate.ending.clone().map(|ending| attempt.decision(Outcome::Ended(ending))));
        }
    }

    fn update_entries(&mut self, candidates: &[&Candidate], now: Now) {
        // Under `--dry-run` no policy is enforced.
        let enforced = EnforcedViolations::among(candidates.iter().copied().filter(|_| !self.dry_run));
        for candidate in candidates.iter().copied() {
            let dry_run = self.dry_run || candidate.policy.spec.dry_run;
            let entry = self.entries.entry(candidate.key());
            let entry = entry.or_insert_with(|| QueueEntry::new(Attempt::new(candidate.clone(), dry_run)));
            entry.update(candidate, dry_run, now.mono);
            entry.attempt.candidate.is_also_enforced = dry_run && enforced.report_instead_of(candidate, now.wall);
            if !self.stopping {
                self.decisions.extend(entry.ask_local_guards(now));
            }
        }
        let current: HashSet<CandidateKey> = candidates.iter().map(|candidate| candidate.key()).collect();
        self.entries.retain(|key, entry| {
            let candidate = &entry.attempt.candidate;
            // After a dry run's reap, the pod counts as calm, as its replacement would have been.
            let leaving = candidate.pod.terminating || matches!(entry.state(), EntryState::Reaped { .. });
            let uncounted = !current.contains(key) || !candidate.counts_as_hot();
            let stuck = current.contains(key) && uncounted && candidate.policy.spec.budget.max_hot_percent.is_some();
            if let Some(marker) = entry.marker.take_if(|_| leaving || uncounted) {
                let due = now.mono + if leaving || stuck { Duration::ZERO } else { marker.keep_for };
                self.old_markers.push((marker, due));
            }
            current.contains(key) || entry.is_attempting()
        });
    }

    /// A pod has at most one attempt of each mode under way, however many policies select it.
    fn start_attempts(&mut self, tasks: &mut Vec<Task>, now: Now) {
        let pod_and_mode = |entry: &QueueEntry| (entry.attempt.candidate.pod.uid.clone(), entry.attempt.mode());
        let mut under_way =
            HashSet::<_>::from_iter(self.entries.values().filter(|entry| entry.is_attempting()).map(pod_and_mode));
        let share_and_action = |Attempt { candidate: Candidate { pod, policy, .. }, dry_run, .. }: &Attempt| {
            (pod.namespace.clone(), policy.id.is_cluster(), policy.spec.action.name(), *dry_run)
        };
        let mut waiting: HashMap<_, usize> = HashMap::new();
        self.remedies.iter().for_each(|(attempt, ..)| *waiting.entry(share_and_action(attempt)).or_default() += 1);
        let mut due =
            Vec::from_iter(self.entries.values_mut().filter_map(|entry| Some((entry.due_work(now.mono)?, entry))));
        // Markers go first, as an attempt must see them to tell an overload. Retries go last, and take turns. Otherwise
        // real policies go first, cluster-wide ones first among them, and then the pod that has been hot for longest.
        due.sort_by_key(|((work, due), QueueEntry { attempt: Attempt { candidate, dry_run, .. }, .. })| {
            let turn = (*work == Work::Retry).then_some(*due);
            let longest = Reverse(candidate.evidence.duration_seconds);
            (*work != Work::Marker, turn, *dry_run, !candidate.policy.id.is_cluster(), longest)
        });
        for ((work, _), entry) in due {
            if !self.shares.allows(&entry.attempt, work, self.running + tasks.len(), now.mono) {
                continue;
            }
            if work != Work::Marker && waiting.get(&share_and_action(&entry.attempt)) >= Some(&MAX_WAITING_REMEDIES) {
                let detail =
                    format!("{MAX_WAITING_REMEDIES} pods of its namespace are being reaped on this node already");
                entry.postpone(Hold::new(Reason::TooManyRemedies, detail), now.mono);
                self.decisions.extend(entry.report(now.mono));
            } else if under_way.insert(pod_and_mode(entry)) {
                self.shares.start(&entry.attempt, Some(work), now.mono);
                tasks.push(entry.start(now.mono));
            }
        }
    }

    pub fn finish(&mut self, finished: Finished, now: Now) {
        self.running -= 1;
        match finished {
            Finished::Attempt(attempt, ending) => {
                let was_held = !matches!(ending, Ending::Reaped { .. } | Ending::AlreadyReported | Ending::Marked(_));
                self.shares.finish(&attempt, was_held, now.mono);
                self.end_attempt(attempt, ending, now);
            }
            Finished::Step(attempt, running, wait) => {
                self.shares.finish(&attempt, false, now.mono);
                if let Some(entry) = self.entries.get_mut(&attempt.candidate.key()) {
                    entry.apply(Event::Stepped(running.remedy.hold()), now.mono);
                }
                self.remedies.push((attempt, running, now.mono + wait));
            }
            Finished::Unmark(left) => left.into_iter().for_each(|marker| self.adopt(marker, now)),
            Finished::Resume(uid, resumed) => {
                self.decisions.extend(self.swapped.look_again(&uid, &resumed, now.mono));
                match resumed {
                    Resumed::Remedy(running) => {
                        let attempt = Attempt::of_claim(&running.claim);
                        let entry = self.entries.entry(attempt.candidate.key());
                        entry.or_insert_with(|| QueueEntry::new(attempt.clone())).apply(Event::Started, now.mono);
                        self.remedies.push((attempt, running, now.mono));
                    }
                    Resumed::Undone(decision) => self.decisions.push(*decision),
                    Resumed::Unfinished(..) | Resumed::Later(_) | Resumed::Blocked(_) => {}
                }
            }
        }
    }

    fn end_attempt(&mut self, mut attempt: Attempt, ending: Ending, now: Now) {
        // There is none if the pod was reaped meanwhile under another policy.
        let mut entry = self.entries.get_mut(&attempt.candidate.key()).filter(|entry| entry.is_attempting());
        if let Some(entry) = &mut entry {
            (entry.attempt.preflight, entry.attempt.workload) = (attempt.preflight, attempt.workload.clone());
        }
        if let Ending::Undone { cause, .. } = &ending {
            self.decisions.push(attempt.decision(Outcome::SwapUndone(cause.clone())));
        }
        match (ending, entry) {
            (Ending::Reaped { summary, .. }, _) => {
                attempt.candidate.evidence.remedy = summary;
                let reaped = Outcome::Reaped { replacements: attempt.replacements };
                self.decisions.push(attempt.decision(if attempt.dry_run { Outcome::WouldReap } else { reaped }));
                self.set_reaped(&attempt, now);
            }
            (Ending::AlreadyReported, _) => self.set_reaped(&attempt, now),
            (Ending::Marked(marker), None) => self.adopt(marker, now),
            (Ending::Marked(marker), Some(entry)) => {
                self.old_markers.retain(|(old, _)| !old.is_for_same_pod(&marker));
                entry.marker = Some(marker);
                entry.apply(Event::Repeat { due: now.mono + self.wait_for_markers }, now.mono);
            }
            (Ending::Stale | Ending::Lost, Some(entry)) if entry.stale < MAX_STALE => {
                entry.stale += 1;
                let due = now.mono + backoff(&mut entry.attempt, Seconds(4));
                entry.apply(Event::Repeat { due }, now.mono);
            }
            (ending, Some(_)) => self.hold(&attempt, &ending, now),
            (_, None) => {}
        }
    }

    fn hold(&mut self, attempt: &Attempt, ending: &Ending, now: Now) {
        let Some(entry) = self.entries.get_mut(&attempt.candidate.key()) else { return };
        let hold = ending.hold().cloned().unwrap_or_else(|| {
            Hold::new(Reason::Unconfirmed, "the pod or the policy keeps differing from what the agent judged")
        });
        let outcome = match ending {
            // A dry run reports each kind of refusal once. Enforcement counts every request.
            _ if attempt.dry_run && entry.has_reported(hold.reason) => None,
            Ending::Refused(_) | Ending::TakenOver(_) => Some(Outcome::Refused),
            Ending::Undone { cause, .. } => {
                matches!(cause.reason, Reason::DisruptionBudget | Reason::ConflictingBudgets | Reason::Denied)
                    .then_some(Outcome::Refused)
            }
            Ending::Failed(_) | Ending::Unknown(_) => Some(Outcome::Failed),
            _ => None,
        };
        self.decisions.extend(outcome.map(|outcome| attempt.decision(outcome)));
        let due = entry.set_hold(hold.clone(), now.mono) + SHARED_HOLD_LAG;
        self.decisions.extend(entry.report(now.mono));
        // The policy may have been edited while the attempt was under way.
        if entry.attempt.candidate.policy == attempt.candidate.policy {
            self.share_hold(&hold, attempt, due, now);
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
            if entry.attempt.candidate.violating && !entry.needs_marker() && applies(hold, asked, &entry.attempt) {
                entry.apply(Event::Shared { hold: hold.clone(), due }, now.mono);
                self.decisions.extend(entry.report(now.mono));
            }
        }
    }

    /// A real reap ends all of the pod's entries, and a dry run's reap ends those of the same mode.
    fn set_reaped(&mut self, attempt: &Attempt, now: Now) {
        let shown =
            attempt.dry_run.then(|| Hold::new(Reason::DryRun, "it would have been reaped, but this is a dry run"));
        for (key, entry) in self.entries.iter_mut().filter(|((pod, _), _)| *pod == attempt.candidate.pod.uid) {
            if entry.attempt.mode() == attempt.mode() || !attempt.dry_run {
                entry.apply(Event::Reaped(shown.clone()), now.mono);
            } else if *key == attempt.candidate.key() && entry.is_attempting() {
                // Its policy stopped being a dry run while the attempt was under way.
                entry.apply(Event::Repeat { due: now.mono }, now.mono);
            }
        }
    }
}
