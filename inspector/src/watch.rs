//! Each hot pod has a thread, which has it looked at for as long as the agent asks about it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::activity::SystemCallExit;
use crate::child;
use crate::counts::Counts;
use crate::goroutine::ThreadId;
use crate::inspection::{
    Activity, Inspection, MAX_OTHER_PROCESSES, Question, Repetition, Request, SECONDS_BETWEEN_QUESTIONS, Stack, Target,
};
use crate::look::{RepeatsFound, Task};
use crate::repeats;
use crate::slots::{Slots, lock};
use crate::stack::StackFound;

const MAX_PODS: usize = 128;
/// How long a pod is watched after the first question of a hot period, and after a later one. The agent can put a question off
/// by half of the usual time, and the watch must outlast that.
const FIRST_WATCH: Duration = Duration::from_secs(2 * SECONDS_BETWEEN_QUESTIONS[0] + 2);
const LATER_WATCH: Duration = Duration::from_secs(2 * SECONDS_BETWEEN_QUESTIONS[2]);
const TICK: Duration = Duration::from_millis(500);
/// The pause between two looks for repetition, while the process may be repeating itself, and once it has shown progress.
const SHORT_PAUSE: Duration = Duration::from_secs(3);
const LONG_PAUSE: Duration = Duration::from_secs(12);
/// A repetition needs two looks, so it is never shorter than the pause between them.
const SHORTEST_REPETITION: Duration = SHORT_PAUSE;
/// A program may still change just after it got stuck, as when a JIT compiles its loop.
const FIRST_LOOKS: u32 = 3;
/// The first stack waits up to this long for the count, as only a stack of a silent thread can show one request.
const FIRST_STACK_WAITS: Duration = Duration::from_secs(3);
const STACK_PAUSE: Duration = Duration::from_secs(10);
/// A pause is at least this many times the CPU time of the look before it. That is 7 millicores for each kind of look.
const PAUSE_TO_CPU_TIME_RATIO: u32 = 140;
/// A repetition that no look has confirmed for this long is not reported.
const REPETITION_COUNTS_FOR: Duration = Duration::from_secs(30);

/// A stack can take much memory. A look for repetition takes little, and mostly waits.
static STACK_SLOTS: Slots = Slots::new(2);
static REPEATS_SLOTS: Slots = Slots::new(16);

pub struct Watches {
    /// Or why no system call can be counted on this node.
    tracepoint: Result<SystemCallExit, String>,
    /// By the pod's UID. A watch belongs to its thread, and ends with it.
    pods: HashMap<String, Weak<Mutex<Watch>>>,
}

struct Watch {
    target: Target,
    until: Instant,
    /// Counts up whenever what was found so far no longer applies.
    restarts: u64,
    counts: Counts,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// With the time at which it was taken.
    stack: Option<(Stack, Instant)>,
    stack_failure: Option<String>,
    request: Option<RequestStacks>,
    repetition: Option<(Repetition, Instant)>,
    repeats_failure: Option<String>,
}

/// The latest stacks, which all show one thread inside a request.
struct RequestStacks {
    thread: ThreadId,
    server: String,
    first: Instant,
    last: Instant,
}

impl Watches {
    pub fn new(tracepoint: Result<SystemCallExit, String>) -> Watches {
        Watches { tracepoint, pods: HashMap::new() }
    }

    pub fn ask(&mut self, question: Question) -> Inspection {
        if let Some(watch) = self.pods.get(&question.pod_uid).and_then(Weak::upgrade) {
            return lock(&watch).go_on(question);
        }
        self.pods.retain(|_, watch| watch.strong_count() > 0);
        let failed = |cause: String| Inspection { failure: Some(cause), ..Inspection::default() };
        if self.pods.len() >= MAX_PODS {
            return failed(format!("more than {MAX_PODS} pods of the node are hot"));
        }
        let watch = Arc::new(Mutex::new(Watch {
            target: question.target.clone(),
            until: Instant::now(),
            restarts: 0,
            counts: Counts::new(self.tracepoint.clone()),
            found: Found::default(),
        }));
        self.pods.insert(question.pod_uid.clone(), Arc::downgrade(&watch));
        let inspection = lock(&watch).go_on(question);
        match std::thread::Builder::new().spawn(move || follow(&watch)) {
            Ok(_) => inspection,
            Err(error) => failed(format!("the inspector cannot start a thread: {error}")),
        }
    }
}

impl Watch {
    fn go_on(&mut self, Question { target, others, begins_heat, .. }: Question) -> Inspection {
        if begins_heat {
            self.counts.follow([].iter());
        }
        if begins_heat || target.container_id != self.target.container_id {
            (self.restarts, self.found) = (self.restarts + 1, Found::default());
        }
        (self.target, self.until) = (target, Instant::now() + if begins_heat { FIRST_WATCH } else { LATER_WATCH });
        let work_millis_ago = self.counts.activity().work_millis_ago;
        self.counts.follow([&self.target].into_iter().chain(others.iter().take(MAX_OTHER_PROCESSES)));
        // In a large pool the hottest process can be another one in each question, and its count has then only begun.
        let activity = Some(self.counts.activity()).filter(|it| *it != Activity::default());
        let activity = activity.unwrap_or(Activity { work_millis_ago, ..Activity::default() });
        let found = &self.found;
        Inspection {
            stack: found.stack.as_ref().map(|(stack, _)| stack.clone()),
            stack_millis_ago: found.stack.as_ref().map_or(0, |(_, at)| at.elapsed().as_millis() as u64),
            repetition: self.repetition(&activity),
            activity: Some(Activity { request: self.request(activity.isolated_millis), ..activity }),
            failure: found.stack_failure.clone().or(found.repeats_failure.clone()),
        }
    }

    fn repetition(&self, activity: &Activity) -> Option<Repetition> {
        let (found, _) = self.found.repetition.filter(|(_, at)| at.elapsed() < REPETITION_COUNTS_FOR)?;
        since_last_contact(found, activity)
    }

    /// A request cannot have ended while its thread had no contact with anything outside itself.
    fn request(&self, isolated_millis: u64) -> Option<Request> {
        let RequestStacks { thread, server, first, last } = self.found.request.as_ref()?;
        let [since_first, since_last] = [first, last].map(|at| at.elapsed().as_millis() as u64);
        let is_same = self.hottest_thread() == Some(*thread) && since_last < isolated_millis;
        is_same.then(|| Request { server: server.clone(), millis: since_first.min(isolated_millis) })
    }

    fn hottest_thread(&self) -> Option<ThreadId> {
        Some(self.counts.hot_threads(self.target.process).first()?.0)
    }
}

/// What a pod's thread keeps between two looks.
#[derive(Default)]
struct Follower {
    restarts: u64,
    looks_without_repetition: u32,
    next_look: Option<Instant>,
    for_next_look: Option<String>,
    last_stack: Option<LastStack>,
    has_stack_failed: bool,
}

#[derive(Clone, Copy)]
struct LastStack {
    process: u32,
    /// The thread that might be stuck when the stack was taken.
    thread: Option<ThreadId>,
    at: Instant,
    least_pause: Duration,
}

fn follow(watch: &Mutex<Watch>) {
    let (mut follower, mut began) = (Follower::default(), Instant::now());
    while lock(watch).until > Instant::now() {
        let (target, restarts, hot, activity) = {
            let Watch { target, restarts, counts, .. } = &*lock(watch);
            (target.clone(), *restarts, counts.hot_threads(target.process), counts.activity())
        };
        if restarts != follower.restarts {
            (follower, began) = (Follower { restarts, ..Follower::default() }, Instant::now());
        }
        let is_isolated = activity.isolated_millis > 0;
        let hottest = hot.first().map(|(thread, _)| *thread);
        let is_counted = is_isolated || activity.work_millis_ago.is_some() || activity.not_known.is_some();
        if (is_counted || began.elapsed() >= FIRST_STACK_WAITS)
            && follower.is_stack_due(&target, hottest.filter(|_| is_isolated))
        {
            follower.take_stack(watch, &target, hottest, is_isolated);
        } else if !is_isolated && activity.not_known.is_none() {
            follower.for_next_look = None;
            follower.store(watch, |found| found.repetition = None);
        } else if repeats::IS_SUPPORTED && follower.next_look.is_none_or(|at| at <= Instant::now()) {
            follower.look_for_repetition(watch, &target, hot);
        }
        std::thread::sleep(TICK);
    }
}

impl Follower {
    /// A result is dropped if the agent has turned to another hot period or container meanwhile.
    fn store(&self, watch: &Mutex<Watch>, change: impl FnOnce(&mut Found)) {
        let mut watch = lock(watch);
        if watch.restarts == self.restarts {
            change(&mut watch.found);
        }
    }

    /// Another process, or another thread that may be stuck, gets its stack at once, unless stacks are costly there.
    fn is_stack_due(&self, target: &Target, may_be_stuck: Option<ThreadId>) -> bool {
        self.last_stack.is_none_or(|LastStack { process, thread, at, least_pause }| {
            let is_same = process == target.process && may_be_stuck.is_none_or(|it| Some(it) == thread);
            at.elapsed() >= if is_same { least_pause.max(STACK_PAUSE) } else { least_pause }
        })
    }

    fn take_stack(&mut self, watch: &Mutex<Watch>, target: &Target, hottest: Option<ThreadId>, is_isolated: bool) {
        let (result, cpu_time) = child::run::<StackFound>(&Task::Stack(target.clone(), hottest), STACK_SLOTS.take());
        let (now, thread) = (Instant::now(), hottest.filter(|_| is_isolated));
        let least_pause = cpu_time * PAUSE_TO_CPU_TIME_RATIO;
        self.last_stack = Some(LastStack { process: target.process, thread, at: now, least_pause });
        let has_failed_before = std::mem::replace(&mut self.has_stack_failed, result.is_err());
        self.store(watch, |found| match result {
            Ok(StackFound { stack, thread, server }) => {
                let first = found.request.take().filter(|it| it.thread == thread).map_or(now, |it| it.first);
                found.request = server.map(|server| RequestStacks { thread, server, first, last: now });
                (found.stack, found.stack_failure) = (Some((stack, now)), None);
            }
            // One failure must not lose the stack just before a reap.
            Err(_) if found.stack.is_some() && !has_failed_before => {}
            Err(error) => (found.stack, found.request, found.stack_failure) = (None, None, Some(format!("{error:#}"))),
        });
    }

    fn look_for_repetition(&mut self, watch: &Mutex<Watch>, target: &Target, hot: Vec<(ThreadId, f64)>) {
        let task = Task::Repeats(target.clone(), hot, self.for_next_look.take());
        let (result, cpu_time) = child::run(&task, REPEATS_SLOTS.take());
        let failure = result.as_ref().err().map(|error| format!("{error:#}"));
        let RepeatsFound { repetition, for_next_look } = result.unwrap_or_default();
        self.for_next_look = for_next_look;
        self.looks_without_repetition = if repetition.is_some() { 0 } else { self.looks_without_repetition + 1 };
        self.store(watch, |found| {
            if found.repetition.map(|(known, _)| known) != repetition {
                found.repetition = repetition.map(|repetition| (repetition, Instant::now()));
            }
            found.repeats_failure = failure;
        });
        let pause = if self.looks_without_repetition < FIRST_LOOKS { SHORT_PAUSE } else { LONG_PAUSE };
        self.next_look = Some(Instant::now() + (pause - TICK).max(cpu_time * PAUSE_TO_CPU_TIME_RATIO));
    }
}

/// A repetition counts only from the thread's last input, output, poll or hand-over, if its system calls are counted.
fn since_last_contact(found: Repetition, activity: &Activity) -> Option<Repetition> {
    let millis = if activity.not_known.is_some() { found.millis } else { found.millis.min(activity.isolated_millis) };
    (Duration::from_millis(millis) >= SHORTEST_REPETITION).then_some(Repetition { millis, ..found })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repetition_is_no_older_than_the_last_contact_of_its_thread() {
        let millis = |isolated_millis, not_known: Option<&str>| {
            let activity = Activity { isolated_millis, not_known: not_known.map(Into::into), ..Activity::default() };
            since_last_contact(Repetition { millis: 20_000, ..Repetition::default() }, &activity).map(|it| it.millis)
        };
        assert_eq!([30_000, 8000, 500].map(|it| millis(it, None)), [Some(20_000), Some(8000), None]);
        assert_eq!(millis(0, Some("there is no tracefs")), Some(20_000));
    }
}
