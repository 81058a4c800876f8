//! Each hot pod has a thread, which has it looked at for as long as the agent asks about it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::child;
use crate::inspection::{Inspection, Question, Repetition, Sockets, Stack, Target};
use crate::look::{Progress, Task};
use crate::requests::RequestAges;
use crate::slots::{Slots, lock};

const MAX_PODS: usize = 128;
/// How long a pod is watched after the first question of a heat, and after a later one. The agent asks again sooner.
const FIRST_WATCH: Duration = Duration::from_secs(7);
const LATER_WATCH: Duration = Duration::from_secs(30);
/// The pause between two looks for progress, while the process may be repeating itself, and once it has shown progress.
const SHORT_PAUSE: Duration = Duration::from_secs(3);
const LONG_PAUSE: Duration = Duration::from_secs(12);
/// A program may still change just after it got stuck, as when a JIT compiles its loop.
const FIRST_LOOKS: u32 = 3;
const STACK_PAUSE: Duration = Duration::from_secs(10);
/// A pause is at least this many times the CPU time of the look before it. That is 8 millicores for each kind of look.
const PAUSE_TO_CPU_TIME_RATIO: u32 = 125;
/// A repetition that no look has confirmed for this long is not reported.
const REPETITION_COUNTS_FOR: Duration = Duration::from_secs(30);

/// A stack can take much memory. The other looks take little, and mostly wait.
static STACK_SLOTS: Slots = Slots::new(2);
static OTHER_SLOTS: Slots = Slots::new(16);

/// By the pod's UID. A watch belongs to its thread, and ends with it.
#[derive(Default)]
pub struct Watches(HashMap<String, Weak<Mutex<Watch>>>);

struct Watch {
    target: Target,
    sockets: Sockets,
    until: Instant,
    /// Counts up whenever what was found so far no longer applies.
    restarts: u64,
    found: Found,
}

#[derive(Default)]
struct Found {
    stack: Option<Stack>,
    stack_failure: Option<String>,
    repetition: Option<(Repetition, Instant)>,
    file_bytes_per_cpu_second: u64,
    progress_failure: Option<String>,
    /// By the inode of each abandoned socket that was looked at: when its request came, if that is unanswered.
    requests: HashMap<u64, Option<Instant>>,
    requests_failure: Option<String>,
}

impl Watches {
    pub fn ask(&mut self, Question { pod_uid, target, begins_heat, sockets }: Question) -> Inspection {
        let until = Instant::now() + if begins_heat { FIRST_WATCH } else { LATER_WATCH };
        if let Some(watch) = self.0.get(&pod_uid).and_then(Weak::upgrade) {
            return lock(&watch).go_on(target, sockets, until, begins_heat);
        }
        self.0.retain(|_, watch| watch.strong_count() > 0);
        let failed = |cause: String| Inspection { failure: Some(cause), ..Inspection::default() };
        if self.0.len() >= MAX_PODS {
            return failed(format!("more than {MAX_PODS} pods of the node are hot"));
        }
        let watch = Arc::new(Mutex::new(Watch { target, sockets, until, restarts: 0, found: Found::default() }));
        self.0.insert(pod_uid, Arc::downgrade(&watch));
        match std::thread::Builder::new().spawn(move || follow(&watch)) {
            Ok(_) => Inspection::default(),
            Err(error) => failed(format!("the inspector cannot start a thread: {error}")),
        }
    }
}

impl Watch {
    fn go_on(&mut self, target: Target, sockets: Sockets, until: Instant, begins_heat: bool) -> Inspection {
        if begins_heat || target.container_id != self.target.container_id {
            (self.restarts, self.found) = (self.restarts + 1, Found::default());
        }
        self.found.requests.retain(|inode, _| sockets.abandoned.contains(inode));
        (self.target, self.sockets, self.until) = (target, sockets, until);
        let found = &self.found;
        Inspection {
            stack: found.stack.clone(),
            repetition: found.repetition.filter(|(_, at)| at.elapsed() < REPETITION_COUNTS_FOR).map(|(it, _)| it),
            file_bytes_per_cpu_second: found.file_bytes_per_cpu_second,
            unanswered_for_millis: found
                .requests
                .values()
                .flatten()
                .map(|at| at.elapsed().as_millis() as u64)
                .collect(),
            failure: found.stack_failure.clone().or(found.progress_failure.clone()).or(found.requests_failure.clone()),
        }
    }
}

/// What a pod's thread keeps between two looks.
#[derive(Default)]
struct Follower {
    restarts: u64,
    looks_without_repetition: u32,
    for_next_look: Option<String>,
    last_stack: Option<LastStack>,
    has_stack_failed: bool,
}

#[derive(Clone, Copy)]
struct LastStack {
    process: u32,
    at: Instant,
    least_pause: Duration,
}

fn follow(watch: &Mutex<Watch>) {
    let (mut follower, mut next_look) = (Follower::default(), Instant::now());
    while lock(watch).until > Instant::now() {
        let (target, restarts) = {
            let watch = lock(watch);
            (watch.target.clone(), watch.restarts)
        };
        if restarts != follower.restarts {
            follower = Follower { restarts, ..Follower::default() };
        }
        if follower.is_stack_due(&target) {
            follower.take_stack(watch, &target);
        }
        std::thread::sleep(next_look.saturating_duration_since(Instant::now()));
        let least_pause = follower.look_at_requests(watch, &target);
        let pause = follower.look_for_progress(watch, &target).max(least_pause);
        next_look = Instant::now() + pause;
    }
}

impl Follower {
    /// A result is dropped if the agent has turned to another heat or container meanwhile.
    fn store(&self, watch: &Mutex<Watch>, change: impl FnOnce(&mut Found)) {
        let mut watch = lock(watch);
        if watch.restarts == self.restarts {
            change(&mut watch.found);
        }
    }

    /// Another process of the container gets its stack at once, unless stacks are costly there.
    fn is_stack_due(&self, target: &Target) -> bool {
        self.last_stack.is_none_or(|LastStack { process, at, least_pause }| {
            at.elapsed() >= if process == target.process { least_pause.max(STACK_PAUSE) } else { least_pause }
        })
    }

    fn take_stack(&mut self, watch: &Mutex<Watch>, target: &Target) {
        let (result, cpu_time) = child::run(&Task::Stack(target.clone()), STACK_SLOTS.take());
        let least_pause = cpu_time * PAUSE_TO_CPU_TIME_RATIO;
        self.last_stack = Some(LastStack { process: target.process, at: Instant::now(), least_pause });
        let has_failed_before = std::mem::replace(&mut self.has_stack_failed, result.is_err());
        self.store(watch, |found| match result {
            Ok(stack) => (found.stack, found.stack_failure) = (Some(stack), None),
            // One failure must not lose the stack just before a reap.
            Err(_) if found.stack.is_some() && !has_failed_before => {}
            Err(error) => (found.stack, found.stack_failure) = (None, Some(format!("{error:#}"))),
        });
    }

    /// Finds the age of each abandoned socket's request, and gives the least pause before the next look.
    ///
    /// A socket that was read is not borrowed again: while we hold it, a close by its owner does not take it out of the
    /// owner's epoll set.
    fn look_at_requests(&self, watch: &Mutex<Watch>, target: &Target) -> Duration {
        let new = {
            let Watch { sockets, found, .. } = &*lock(watch);
            let mut new = sockets.clone();
            new.abandoned.retain(|inode| !found.requests.contains_key(inode));
            new
        };
        let (result, cpu_time) = if new.abandoned.is_empty() {
            (Ok(RequestAges::new()), Duration::ZERO)
        } else {
            child::run(&Task::Requests(target.clone(), new), OTHER_SLOTS.take())
        };
        self.store(watch, |found| {
            found.requests_failure = result.as_ref().err().map(|error| format!("{error:#}"));
            for (inode, age) in result.unwrap_or_default() {
                found.requests.insert(inode, age.and_then(|age| Instant::now().checked_sub(age)));
            }
        });
        cpu_time * PAUSE_TO_CPU_TIME_RATIO
    }

    /// Gives the pause before the next look.
    fn look_for_progress(&mut self, watch: &Mutex<Watch>, target: &Target) -> Duration {
        let task = Task::Progress(target.clone(), self.for_next_look.take());
        let (result, cpu_time) = child::run(&task, OTHER_SLOTS.take());
        let Progress { repetition, file_bytes_per_cpu_second, failure, for_next_look } =
            result.unwrap_or_else(|error| Progress { failure: Some(format!("{error:#}")), ..Progress::default() });
        self.for_next_look = for_next_look;
        self.looks_without_repetition = if repetition.is_some() { 0 } else { self.looks_without_repetition + 1 };
        self.store(watch, |found| {
            if found.repetition.map(|(known, _)| known) != repetition {
                found.repetition = repetition.map(|repetition| (repetition, Instant::now()));
            }
            (found.file_bytes_per_cpu_second, found.progress_failure) = (file_bytes_per_cpu_second, failure);
        });
        let pause = if self.looks_without_repetition < FIRST_LOOKS { SHORT_PAUSE } else { LONG_PAUSE };
        pause.max(cpu_time * PAUSE_TO_CPU_TIME_RATIO)
    }
}
