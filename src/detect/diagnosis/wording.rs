//! Puts the verdict into words, with its evidence and its advice.

use super::doubt::Doubt;
use super::facts::{Facts, PolicyView, Signs, TimedSign};
use super::history::History;
use super::hot_period::HotPeriod;
use super::schedule::PAUSE;
use super::signs::ProgressSign;
use super::threads::ThreadUse;
use super::verdict::{Decided, decide};
use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::model::inspection::Inspection;
use crate::model::units::{Nanos, SECOND, seconds};
use crate::text::span;

const THREADS_SHOWN: usize = 5;
/// Two signs that have the same cause can first appear up to this far apart.
const ABOUT_TO_BE_STUCK: Nanos = 20 * SECOND;

pub fn diagnose(history: &History, question: &PolicyView) -> Diagnosis {
    // The first observation of this hot period may still be under way. What the last period showed no longer counts.
    let period = history.hot_period_at(question.now).filter(|it| it.latest.at + PAUSE >= question.hot_since);
    let verdict = match (period, &history.failure) {
        (Some(period), _) => verdict_of(period, question),
        (None, Some(cause)) => unknown(&Doubt::Unreadable(cause.clone())),
        (None, None) => unknown(&Doubt::NotObserved),
    };
    let container = period.and_then(hottest_container).or(question.hottest_container);
    let container = container.and_then(|index| question.pod.containers.get(index));
    let traffic = period.filter(|_| !question.pod.host_network);
    let threads = period.iter().flat_map(|period| &period.hottest).filter_map(ThreadUse::evidence);
    Diagnosis {
        container: container.map(|container| container.name.clone()),
        image: container.and_then(|container| container.image.clone()),
        threads: threads.take(THREADS_SHOWN).collect(),
        stack: period.and_then(|_| history.stack(question.now)),
        functions: period
            .iter()
            .flat_map(|it| it.functions.in_any_stack(it.latest.at.saturating_sub(question.window)))
            .cloned()
            .collect(),
        calm_sent_bytes_per_second: traffic.and_then(|period| Some(period.past?.calm?.sent.round() as u64)),
        hot_sent_bytes_per_second: traffic.and_then(|period| Some(period.rates?.sent.round() as u64)),
        ..verdict
    }
}

fn hottest_container(period: &HotPeriod) -> Option<usize> {
    period.hottest.iter().find_map(|thread| thread.details.as_ref()).map(|details| details.container)
}

fn verdict_of(period: &HotPeriod, question: &PolicyView) -> Diagnosis {
    let [now, later] = [Signs::OfTheWholeWindow, Signs::OfAnyLength].map(|it| decide(Facts::new(period, question, it)));
    let is_elsewhere = hottest_container(period).is_some_and(|index| !question.containers.contains(&index));
    match (now, later) {
        (Decided::Working(sign), _) => working(&sign, period),
        _ if is_elsewhere => unknown(&Doubt::OtherContainer),
        _ if lacks_a_stack_for_working_in(period, question) => unknown(&Doubt::NoStack),
        (Decided::Stuck(sign), _) => by_sign(Verdict::Stuck, &sign),
        (Decided::Suspect(sign), later) if sign.time_left() == 0 => Diagnosis {
            is_pending: matches!(later, Decided::Stuck(sign) if sign.time_left() <= ABOUT_TO_BE_STUCK),
            ..by_sign(Verdict::Suspect, &sign)
        },
        (_, Decided::Stuck(sign)) => pending(Verdict::Stuck, &sign),
        (_, Decided::Suspect(sign)) => pending(Verdict::Suspect, &sign),
        _ => unknown(&period.doubt),
    }
}

fn lacks_a_stack_for_working_in(period: &HotPeriod, question: &PolicyView) -> bool {
    let has_no_location = |found: &Inspection| found.stack.as_ref().is_none_or(|stack| stack.location.is_none());
    question.pod.working_in.value().is_some() && period.latest.inspection.as_deref().is_some_and(has_no_location)
}

fn by_sign(verdict: Verdict, TimedSign { sign, held_for, .. }: &TimedSign) -> Diagnosis {
    Diagnosis {
        verdict,
        reason: sign.sentence(&span(seconds(*held_for))),
        sign: Some(sign.name().into()),
        sign_seconds: Some(seconds(*held_for).round() as u64),
        ..Diagnosis::default()
    }
}

/// The diagnosis while a sign has not yet held long enough. The sign will give `verdict` if it lasts.
fn pending(verdict: Verdict, sign: &TimedSign) -> Diagnosis {
    let so_far = by_sign(Verdict::Unknown, sign);
    let why = if sign.is_starved { ", as it gets so little CPU time" } else { "" };
    let reason =
        format!("{}; that counts as {} after {}{why}", so_far.reason, verdict.name(), span(seconds(sign.needs)));
    Diagnosis { reason, advice: Some("Wait."), is_pending: true, ..so_far }
}

fn working(sign: &ProgressSign, period: &HotPeriod) -> Diagnosis {
    let calm = period.past.and_then(|past| past.calm);
    let has_load_risen = period.rates.zip(calm).is_some_and(|(now, calm)| now.receives_more_than(&calm));
    Diagnosis {
        verdict: Verdict::Working,
        reason: sign.sentence(),
        sign: Some(sign.name().into()),
        advice: has_load_risen
            .then_some("Its load has risen, so a restart will not help. Run explain on its workload to see what will."),
        ..Diagnosis::default()
    }
}

fn unknown(doubt: &Doubt) -> Diagnosis {
    let (reason, advice) = doubt.words();
    Diagnosis { reason: reason.into(), advice: Some(advice), ..Diagnosis::default() }
}
