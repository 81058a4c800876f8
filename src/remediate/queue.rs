//! The open cases: which suspects are due an attempt, which are held, and what has been said of them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::detect::tracker::Suspect;
use crate::model::hold::{Hold, Reason};
use crate::model::units::Now;
use crate::remediate::local_guards::screen;
use crate::remediate::task::{Attempt, CaseKey, Fate, Finished, Job, Mark, News, Notice, Outcome};
use crate::text::digest;

/// Jobs in flight at once, so that a node full of runaways does not flood the API server.
const MAX_BUSY: usize = 8;
/// Attempts that may find their verdict out of date before that is worth telling.
const MAX_STALE: u8 = 3;

#[derive(Debug)]
struct Case {
    attempt: Attempt,
    hold: Option<Hold>,
    /// Whether `hold` comes from the screen, which is consulted on every pass.
    screened: bool,
    announced: Vec<Reason>,
    due: Duration,
    mark: Option<Mark>,
    mark_due: Duration,
    stale: u8,
    busy: bool,
    /// The pod has been reaped, for real or in the dry run that this case is.
    closed: bool,
    /// The judge still suspects it. A case that is not is dropped once it is no longer busy.
    current: bool,
}

#[derive(Debug)]
pub struct Desk {
    cases: BTreeMap<CaseKey, Case>,
    /// Marks to take out of their census, and when.
    withdrawals: Vec<(Mark, Duration)>,
    busy: usize,
    dry_run: bool,
    /// How long the other nodes get to mark their hot replicas after this one has.
    settle: Duration,
    notices: Vec<Notice>,
}

impl Desk {
    pub fn new(dry_run: bool, sample_interval: Duration) -> Desk {
        let settle = sample_interval * 2 + Duration::from_secs(2);
        Desk { cases: BTreeMap::new(), withdrawals: Vec::new(), busy: 0, dry_run, settle, notices: Vec::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.cases.is_empty() && self.withdrawals.is_empty()
    }

    pub fn holds(&self) -> impl Iterator<Item = (&Suspect, &Hold)> {
        self.cases.values().filter_map(|case| Some((&case.attempt.suspect, case.hold.as_ref()?)))
    }

    pub fn hold(&self, key: &CaseKey) -> Option<&Hold> {
        self.cases.get(key)?.hold.as_ref()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Takes over a mark that this node made before a restart. It goes unless the pod is still hot.
    pub fn adopt(&mut self, mark: Mark, now: Now) {
        let known = self
            .cases
            .values()
            .filter_map(|case| case.mark.as_ref())
            .chain(self.withdrawals.iter().map(|(mark, _)| mark));
        if !known.into_iter().any(|known| same(known, &mark)) {
            let due = now.mono + mark.linger;
            self.withdrawals.push((mark, due));
        }
    }

    /// Takes the judge's whole list of suspects.
    pub fn review(&mut self, suspects: &[Suspect], now: Now) {
        self.cases.values_mut().for_each(|case| case.current = false);
        for suspect in suspects {
            let dry_run = self.dry_run || suspect.policy.spec.dry_run;
            let case = self.cases.entry(suspect.key()).or_insert_with(|| Case::new(suspect, dry_run));
            let edited = case.attempt.suspect.policy != suspect.policy;
            if edited {
                (case.due, case.attempt.tries) = (now.mono, 0);
            }
            if case.attempt.dry_run != dry_run {
                (case.closed, case.hold, case.attempt.dry_run) = (false, None, dry_run);
                case.announced.clear();
            }
            case.attempt.suspect = suspect.clone();
            case.current = true;
        }
        self.cases.retain(|_, case| {
            let suspect = &case.attempt.suspect;
            // After a dry run's reap, the pod stands in for its calm replacement.
            let leaving = suspect.pod.terminating || case.closed;
            let uncounted = !case.current || suspect.policy.spec.budget.max_hot_percent.is_none();
            if let Some(mark) = case.mark.take_if(|_| leaving || uncounted) {
                let due = now.mono + if leaving { Duration::ZERO } else { mark.linger };
                self.withdrawals.push((mark, due));
            }
            case.current || case.busy
        });
    }

    /// The jobs to start now. Each must come back through `finish`.
    pub fn due(&mut self, now: Now) -> Vec<Job> {
        let mut jobs = Vec::new();
        let turn = |case: &Case| (case.attempt.suspect.pod.uid.clone(), case.attempt.dry_run);
        let mut taken: HashSet<_> = self.cases.values().filter(|case| case.busy).map(turn).collect();
        // Real policies go first, and among them the pod that has been hot for longest.
        let mut cases: Vec<&mut Case> = self.cases.values_mut().filter(|case| case.current && !case.busy).collect();
        cases.sort_by_key(|case| {
            (case.attempt.dry_run, std::cmp::Reverse(case.attempt.suspect.evidence.duration_seconds))
        });
        for case in cases {
            let job = case.next_job(now, &mut self.notices);
            if let Some(job) = job.filter(|_| self.busy + jobs.len() < MAX_BUSY && taken.insert(turn(case))) {
                case.busy = true;
                jobs.push(job);
            }
        }
        let room = MAX_BUSY.saturating_sub(self.busy + jobs.len());
        jobs.extend(
            self.withdrawals.extract_if(.., |(_, due)| *due <= now.mono).take(room).map(|(mark, _)| Job::Unmark(mark)),
        );
        self.busy += jobs.len();
        jobs
    }

    pub fn finish(&mut self, Finished { job, outcome }: Finished, now: Now) {
        self.busy -= 1;
        let (attempt, marking) = match job {
            Job::Unmark(_) if outcome == Outcome::Unmarked => return,
            Job::Unmark(mark) => return self.adopt(mark, now),
            Job::Reap(attempt) => (attempt, false),
            Job::Mark(attempt) => (attempt, true),
        };
        if matches!(outcome, Outcome::Reaped { .. } | Outcome::Gone) {
            self.close(&attempt);
        }
        let Some(case) = self.cases.get_mut(&attempt.suspect.key()) else { return };
        (case.busy, case.attempt.wary) = (false, attempt.wary);
        case.attempt.workload.clone_from(&attempt.workload);
        let (hold, missed) = match outcome {
            Outcome::Reaped { strikes } => return self.notices.push(notice(&attempt, News::Reaped { strikes })),
            Outcome::Gone | Outcome::Unmarked => return,
            Outcome::Stale if case.stale < MAX_STALE => {
                case.stale += 1;
                return case.due = now.mono + case.backoff(4);
            }
            Outcome::Stale => (
                Hold::new(Reason::Unconfirmed, "the pod or the policy keeps differing from what the agent judged"),
                None,
            ),
            Outcome::Marked(mark) => {
                self.withdrawals.retain(|(leaving, _)| !same(leaving, &mark));
                return (case.mark, case.due) = (Some(mark), now.mono + self.settle);
            }
            Outcome::Held(hold) => (hold, None),
            Outcome::Refused(hold) => (hold, Some(Fate::Refused)),
            Outcome::Failed(hold) => (hold, Some(Fate::Failed)),
        };
        let hold = case.hold.clone().filter(|held| held.outlasts(&hold)).unwrap_or(hold);
        if case.hold.as_ref().is_some_and(|held| held.reason != hold.reason) {
            case.attempt.tries = 0;
        }
        let due = now.mono + case.retry_after(&hold);
        *(if marking { &mut case.mark_due } else { &mut case.due }) = due;
        // A dry run reports each refusal once; the real thing counts every request.
        if let Some(fate) = missed.filter(|_| !attempt.dry_run || !case.announced.contains(&hold.reason)) {
            self.notices.push(notice(&attempt, News::Missed(fate)));
        }
        if case.attempt.suspect.violating || case.hold.is_some() {
            case.set_hold(hold, &mut self.notices);
        }
    }

    /// Ends every case that the removal of this pod settles.
    fn close(&mut self, attempt: &Attempt) {
        for ((pod, _), case) in &mut self.cases {
            if *pod == attempt.suspect.pod.uid && (case.attempt.dry_run || !attempt.dry_run) {
                case.closed = true;
                case.hold = attempt
                    .dry_run
                    .then(|| Hold::new(Reason::DryRun, "it would have been reaped, but this is a dry run"));
            }
        }
    }
}

impl Case {
    fn new(suspect: &Suspect, dry_run: bool) -> Case {
        Case {
            attempt: Attempt { suspect: suspect.clone(), dry_run, workload: None, tries: 0, wary: false },
            hold: None,
            screened: false,
            announced: Vec::new(),
            due: Duration::ZERO,
            mark: None,
            mark_due: Duration::ZERO,
            stale: 0,
            busy: false,
            closed: false,
            current: true,
        }
    }

    fn next_job(&mut self, now: Now, notices: &mut Vec<Notice>) -> Option<Job> {
        let Suspect { pod, policy, violating, .. } = self.attempt.suspect.clone();
        if self.closed {
            return None;
        }
        if violating {
            let screened = screen(&pod, &policy, now.wall).err();
            if std::mem::replace(&mut self.screened, screened.is_some()) && screened.is_none() {
                self.hold = None;
            }
            if let Some(hold) = screened {
                self.set_hold(hold, notices);
            }
        }
        // A protected replica that is hot is a sign of overload like any other.
        let counted = policy.spec.budget.max_hot_percent.is_some() && !policy.spec.suspend && !pod.terminating;
        if counted && self.mark.is_none() {
            (self.mark_due <= now.mono).then(|| Job::Mark(self.attempt.clone()))
        } else {
            (violating && !self.screened && self.due <= now.mono).then(|| Job::Reap(self.attempt.clone()))
        }
    }

    fn set_hold(&mut self, hold: Hold, notices: &mut Vec<Notice>) {
        if !self.announced.contains(&hold.reason) && hold.reason != Reason::Terminating {
            self.announced.push(hold.reason);
            notices.push(notice(&self.attempt, News::Held(hold.clone())));
        }
        self.hold = Some(hold);
    }

    fn retry_after(&mut self, hold: &Hold) -> Duration {
        match (hold.lapses_in, hold.reason) {
            // Look again before then all the same: someone may have deleted the Lease.
            (Some(seconds), _) => Duration::from_secs(seconds.clamp(1, 60).unsigned_abs()),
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
        let spread = digest(&[&tries.to_string(), &self.attempt.suspect.pod.uid]) % 250;
        Duration::from_millis((1 << tries.min(16)).min(most) * (1000 - spread))
    }
}

fn same(a: &Mark, b: &Mark) -> bool {
    (&a.census, &a.tag) == (&b.census, &b.tag)
}

fn notice(attempt: &Attempt, news: News) -> Notice {
    Notice { suspect: attempt.suspect.clone(), workload: attempt.workload.clone(), dry_run: attempt.dry_run, news }
}
