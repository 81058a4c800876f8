//! The named facts from which `verdict.rs` decides, for one policy's window.

use super::hot_period::{HeldSign, HotPeriod};
use super::past::Rates;
use super::signs::{ProgressSign, StuckSign};
use crate::detect::series::JITTER;
use crate::model::inspection::Activity;
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// Progress that is seen from outside counts for at most this long. A pod with long pieces of work does not show it in
/// every step.
const PROGRESS_COUNTS_FOR: Nanos = 30 * SECOND;
/// Users are told to set `forSeconds` to three times their longest piece of work. A full node slows that work down, so a
/// sign must also hold until the pod has had the CPU time for it.
const PIECES_OF_WORK_IN_A_WINDOW: f64 = 3.0;

/// One policy's view of a hot pod.
#[derive(Clone, Copy, Debug)]
pub struct PolicyView<'a> {
    pub pod: &'a Pod,
    /// The containers that the policy judges, and the one among them that used the most.
    pub containers: &'a [usize],
    pub hottest_container: Option<usize>,
    /// The policy's `forSeconds`.
    pub window: Nanos,
    /// What those containers would use if the node let them.
    pub wanted_cores: f64,
    /// Since when the pod has been over the policy's threshold.
    pub hot_since: MonoNanos,
    pub now: MonoNanos,
}

/// A sign, with how long it has held and how long it must.
#[derive(Clone, Debug)]
pub(super) struct TimedSign {
    pub sign: StuckSign,
    pub held_for: Nanos,
    pub needs: Nanos,
    /// Whether the sign must hold for longer because the pod gets little CPU time.
    pub is_starved: bool,
}

impl TimedSign {
    fn new(held: &HeldSign, period: &HotPeriod, question: &PolicyView) -> TimedSign {
        let cpu_time_needed = question.window as f64 / PIECES_OF_WORK_IN_A_WINDOW * question.wanted_cores.min(1.0);
        let time_to_get_it = (cpu_time_needed / Rates::between(&held.start, &period.latest).cores) as Nanos;
        let (held_for, least) = (period.latest.at.since(held.since()), held.needs(question.window));
        let sign = held.finding.sign.clone();
        TimedSign { sign, held_for, needs: least.max(time_to_get_it), is_starved: time_to_get_it > least }
    }

    pub fn time_left(&self) -> Nanos {
        self.needs.saturating_sub(self.held_for.saturating_add(JITTER))
    }
}

/// What the hot threads themselves have read and written in the window.
pub(super) enum OwnIo {
    Some(ProgressSign),
    /// Only a flood of log lines, or attempts to connect that fail. This may not have lasted the whole window yet.
    FloodOrRetries(TimedSign),
    None(TimedSign),
    NotKnown,
}

/// Which signs to go by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signs {
    OfTheWholeWindow,
    /// Signs that have not yet held long enough show what the verdict will be if nothing changes.
    OfAnyLength,
}

pub(super) struct Facts {
    pub own_io: OwnIo,
    pub working_in: Option<ProgressSign>,
    /// The hot thread has stayed in a function that the annotation `stuck-in` names, and has done no more than log.
    pub stuck_in: Option<TimedSign>,
    pub in_one_request: Option<TimedSign>,
    pub repeats: Option<TimedSign>,
    pub has_hung: Option<TimedSign>,
    /// Its container writes files, or its traffic rose.
    pub progress: Option<ProgressSign>,
    pub other_sign: Option<TimedSign>,
}

impl Facts {
    pub fn new(period: &HotPeriod, question: &PolicyView, wanted: Signs) -> Facts {
        let (pod, latest) = (question.pod, &period.latest);
        let stuck_in = period.stuck_in(pod);
        let held = period.signs.iter().chain(&stuck_in).filter(|held| !may_send_through_other_threads(held, period));
        let timed = Vec::from_iter(held.map(|held| TimedSign::new(held, period, question)));
        let of_any_length = |is_it: fn(&StuckSign) -> bool| {
            timed.iter().filter(|it| is_it(&it.sign)).min_by_key(|it| order(it)).cloned()
        };
        let sign = |is_it| of_any_length(is_it).filter(|it| wanted == Signs::OfAnyLength || it.time_left() == 0);

        let window_start = latest.at.saturating_sub(question.window);
        let is_in_window = |millis_ago: fn(&Activity) -> Option<u64>| {
            latest.activity().and_then(millis_ago).is_some_and(|ago| latest.millis_before(ago) > window_start)
        };
        // The inspector also dates the work of a thread that was the hottest earlier.
        let has_worked = is_in_window(|it| it.work_millis_ago) && sign(|it| *it == StuckSign::WithoutWork).is_none();
        let flood_or_retries = of_any_length(|it| matches!(it, StuckSign::FloodsLog | StuckSign::OnlyRetries));
        let own_io = match (flood_or_retries, sign(|it| *it == StuckSign::NoInputOrOutput)) {
            _ if has_worked => OwnIo::Some(ProgressSign::ReadsOrWrites),
            (Some(flood_or_retries), _) => OwnIo::FloodOrRetries(flood_or_retries),
            (_, Some(silence)) => OwnIo::None(silence),
            _ if is_in_window(|it| it.log_millis_ago) => OwnIo::Some(ProgressSign::Logs),
            _ => OwnIo::NotKnown,
        };

        let working_in = pod
            .working_in
            .value()
            .and_then(|names| period.functions.in_any_stack(window_start).find(|it| names.matches(it)).cloned());
        let is_recent = |at: MonoNanos| latest.at.since(at) + JITTER < question.window.min(PROGRESS_COUNTS_FOR);
        Facts {
            own_io,
            working_in: working_in.map(|function| ProgressSign::WorkingIn { function }),
            stuck_in: sign(|it| matches!(it, StuckSign::StuckIn { .. })),
            in_one_request: sign(|it| matches!(it, StuckSign::InOneRequest { .. })),
            repeats: sign(|it| *it == StuckSign::Repeats),
            has_hung: sign(|it| matches!(it, StuckSign::StoppedAnswering { .. })),
            progress: period.progress.clone().filter(|(_, at)| is_recent(*at)).map(|(sign, _)| sign),
            other_sign: sign(StuckSign::is_found_without_a_count),
        }
    }
}

/// The nearest to holding long enough comes first, and then the oldest.
fn order(sign: &TimedSign) -> (Nanos, std::cmp::Reverse<Nanos>) {
    (sign.time_left(), std::cmp::Reverse(sign.held_for))
}

/// A thread can leave its sending to others, as to Netty's event loop. So its silence proves nothing if the pod has sent
/// more than while it was calm. A pod that was never seen calm is taken to have sent nothing then.
fn may_send_through_other_threads(held: &HeldSign, period: &HotPeriod) -> bool {
    let calm = period.past.and_then(|past| past.calm).unwrap_or_default();
    let is_unknown = period.latest.traffic.tcp.is_none();
    matches!(held.finding.sign, StuckSign::InOneRequest { .. } | StuckSign::Repeats | StuckSign::StuckIn { .. })
        && (is_unknown || Rates::between(&held.start, &period.latest).sends_more_than(&calm))
}
