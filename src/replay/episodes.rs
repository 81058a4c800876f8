//! Episodes: the times in which a pod stayed over a policy's threshold. Each is followed to its real end, past any
//! reap, as that shows whether the reap was needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::findings::{ReplayFinding, WorkloadName};
use super::trace::Trace;
use crate::api::diagnosis::Verdict;
use crate::detect::basis::{Basis, BasisSource};
use crate::detect::rule::JITTER;
use crate::detect::tracker::{PodTracker, PolicyWindows};
use crate::model::candidate::Candidate;
use crate::model::hold::Reason;
use crate::model::pod::{Pod, Uid};
use crate::model::policy::{Policy, PolicyId};
use crate::model::reading::CounterDelta;
use crate::model::units::{Cpu, Nanos, SECOND, seconds};
use crate::remediate::local_guards;

/// The rule can take use a little under the threshold for hot, but none under this share of it unless it is throttled.
const SURELY_COOL: f64 = 0.95;
/// A chart goes on after its episode for this share of the episode's length.
const AFTERMATH: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EpisodeEnd {
    /// Use fell.
    CalmedDown,
    /// A Job or an init container finished.
    Finished,
    /// The pod went, a container restarted, or the samples have a gap.
    Interrupted,
    /// The history ends first.
    StillHot,
}

impl EpisodeEnd {
    pub fn is_by_itself(self) -> bool {
        matches!(self, EpisodeEnd::CalmedDown | EpisodeEnd::Finished)
    }
}

#[derive(Debug)]
pub struct Episode {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub began: Timestamp,
    /// In nanoseconds, up to its last hot sample.
    pub length: Nanos,
    pub ending: EpisodeEnd,
    /// The limit, or what stands in for it. Under `thresholdCpu` there may be none.
    pub basis: Option<(Cpu, BasisSource)>,
    pub threshold: Cpu,
    /// The names of the containers whose use is measured, unless it is that of the whole pod.
    pub containers: Vec<String>,
    /// The holds that began in it, and its reap, in order of time.
    pub findings: Vec<ReplayFinding>,
    /// Whether one of those is in the rehearsal's lists, which have only a pod's first hold for each reason.
    pub is_listed: bool,
    /// Its hold while a sign had yet to last long enough. It counts if the episode ends with no finding, or if no other
    /// finding shows that the pod was a suspect.
    pending: Option<Box<ReplayFinding>>,
    /// The nanoseconds of a longer episode of the same pod that came later and has no finding, as after a reap.
    pub longer_later: Option<Nanos>,
    pub trace: Option<Trace>,
    /// Which of the policy's windows has been hot for longest, and for how many nanoseconds.
    window: usize,
    over: Nanos,
    /// The cgroups whose use that window adds up. Use that falls because one of them has stopped has not calmed down.
    cgroups: Vec<usize>,
    /// The pod's own `forSeconds`, in nanoseconds.
    allowed: Nanos,
    violated: bool,
    /// Whether the pod already violated another policy when it began to violate this one.
    is_repeat: bool,
    passed_diagnosis: bool,
    /// Whether its last hold was for the state of the other replicas.
    is_spared_for_replicas: bool,
}

impl Episode {
    fn begin(tracker: &PodTracker, selected: &PolicyWindows, window: usize, now: Timestamp, traced: bool) -> Episode {
        let longest = &selected.windows[window];
        let age = longest.streak.over();
        let basis = longest.basis.as_ref().ok().filter(|_| traced);
        Episode {
            pod: tracker.pod.clone(),
            policy: selected.policy.clone(),
            began: now.checked_sub(SignedDuration::from_nanos(age as i64)).unwrap_or(now),
            length: 0,
            ending: EpisodeEnd::StillHot,
            basis: None,
            threshold: Cpu(0),
            containers: basis
                .map(|basis| measured_containers(&tracker.pod, basis, longest.container))
                .unwrap_or_default(),
            findings: Vec::new(),
            is_listed: false,
            pending: None,
            longer_later: None,
            trace: basis.map(|basis| Trace::new(&longest.plot, basis.cpu, seconds(age))),
            window,
            over: age,
            cgroups: Vec::new(),
            allowed: selected.timing.window,
            violated: false,
            is_repeat: false,
            passed_diagnosis: false,
            is_spared_for_replicas: false,
        }
    }

    pub fn reap(&self) -> Option<&ReplayFinding> {
        self.findings.last().filter(|finding| finding.reason.is_none())
    }

    /// Its reap, or else the last of its holds with the gravest verdict.
    pub fn main_finding(&self) -> Option<&ReplayFinding> {
        let gravity =
            |verdict| [Verdict::Working, Verdict::Suspect, Verdict::Stuck].iter().position(|it| *it == verdict);
        self.reap().or_else(|| self.findings.iter().max_by_key(|hold| gravity(hold.verdict())))
    }

    /// Whether it was hot only with the CPU time that a full node withheld.
    pub fn was_starved(&self) -> bool {
        self.findings.iter().any(|finding| finding.evidence.starved_millicores.is_some())
    }

    /// The last sample's use, if it was measured.
    fn measure<'a>(&self, tracker: &'a PodTracker) -> Option<(&'a Basis, CounterDelta)> {
        let selected = tracker.policies.iter().find(|selected| selected.policy.id == self.policy.id)?;
        let basis = selected.windows.get(self.window)?.basis.as_ref().ok()?;
        Some((basis, basis.delta(&tracker.deltas)?)).filter(|_| basis.cgroups == self.cgroups)
    }

    fn extend_trace(&mut self, tracker: &PodTracker) -> Option<&Trace> {
        self.trace.as_ref()?;
        let (basis, delta) = self.measure(tracker)?;
        self.trace.as_mut()?.push(tracker.length, delta.used, basis.threshold.counted(&delta));
        self.trace.as_ref()
    }

    /// A streak outlasts its last hot sample by up to a check interval, which is not counted. As in the rule, use can
    /// include the time that a pod waited on a full node.
    fn lengthen(&mut self, tracker: &PodTracker, selected: &PolicyWindows) {
        selected.windows[self.window].basis.iter().for_each(|basis| self.cgroups.clone_from(&basis.cgroups));
        let Some((basis, delta)) = self.measure(tracker) else { return };
        let threshold = basis.cpu.cores() * basis.threshold_percent() / 100.0;
        if delta.throttled > 0
            || basis.threshold.counted(&delta) as f64 >= SURELY_COOL * threshold * tracker.length as f64
            || self.length == 0
        {
            let container = selected.windows[self.window].container;
            let by_percent =
                selected.windows.iter().find(|window| window.container == container && window.threshold_cpu.is_none());
            self.basis = by_percent.and_then(|window| window.basis.as_ref().ok()).map(|own| (own.cpu, own.source));
            (self.length, self.threshold, self.allowed) =
                (self.over, Cpu::from_cores(threshold), selected.timing.window);
            self.pod.clone_from(&tracker.pod);
        }
    }

    /// Whether its program came to an end. `later` is the pod afterwards, if it is still there. History does not tell
    /// a Job that finished from one that was killed, and the doubt goes to the pod.
    fn has_finished(&self, later: Option<&Pod>) -> bool {
        let runs = |pod: &Pod, name: &str| pod.running().any(|(_, container)| container.name == name);
        let has_initialized = later.is_some_and(|later| {
            let awaits_next = !self.pod.ready && self.pod.containers.last().is_some_and(|last| !last.running);
            self.pod.running().any(|(_, container)| !runs(later, &container.name))
                && (awaits_next || later.running().any(|(_, container)| !runs(&self.pod, &container.name)))
        });
        has_initialized || self.pod.owner.as_ref().is_some_and(|owner| owner.kind == "Job")
    }

    /// Whether its length is all that decides if the policy reaps it, apart from cooldowns and budgets.
    fn could_be_reaped(&self) -> bool {
        let passes_guards_after = |age: Nanos| {
            let at = self.began.checked_add(SignedDuration::from_nanos(age as i64)).unwrap_or(self.began);
            local_guards(&self.pod, &self.policy, at).is_ok()
        };
        let is_within_own_time = self.allowed > self.policy.timing(&Pod::default()).window && !self.violated;
        let passes_diagnosis = self.passed_diagnosis || !self.policy.spec.is_only_if_stuck();
        self.reap().is_some()
            || (passes_guards_after(self.allowed) || passes_guards_after(self.length))
                && passes_diagnosis
                && !is_within_own_time
                && !self.is_spared_for_replicas
    }

    /// Whether it was reaped, and would have ended by itself.
    pub fn is_needless_reap(&self) -> bool {
        self.reap().is_some() && self.ending.is_by_itself()
    }
}

/// `alone` is the window's container, under `scope: Container`.
fn measured_containers(pod: &Pod, basis: &Basis, alone: Option<usize>) -> Vec<String> {
    let is_whole_pod = alone.is_none() && basis.containers.len() >= pod.running().count();
    let containers = basis.containers.iter().filter(|_| !is_whole_pod).filter_map(|index| pod.containers.get(*index));
    containers.map(|container| container.name.clone()).collect()
}

/// One workload's episodes under one policy.
#[derive(Debug, Default)]
pub struct Tally {
    /// Those that lasted for `forSeconds`, and how many of them ended by themselves. One that violated several
    /// policies counts under the first.
    pub violations: usize,
    pub violations_ended_by_themselves: usize,
    /// The nanoseconds of the longest.
    pub longest: Nanos,
    /// Of those that the policy could reap, of any length: how many ended by themselves, and the least `forSeconds`
    /// that spares them all.
    pub ended_by_themselves: usize,
    pub spared_from: i64,
    /// How many of the `ended_by_themselves` did not last for `forSeconds`.
    pub too_short_to_reap: usize,
}

/// One pod's episodes that are not over yet.
#[derive(Debug, Default)]
pub struct OpenEpisodes {
    hot: Vec<Episode>,
    /// Those that have ended, and whose charts go on a little longer.
    cooling: Vec<Episode>,
}

impl OpenEpisodes {
    pub fn add_candidate(&mut self, candidate: &Candidate) {
        let is_counted = self.hot.iter().any(|episode| episode.violated);
        if let Some(episode) = self.under(&candidate.policy.id).filter(|_| candidate.violating) {
            episode.is_repeat |= is_counted && !episode.violated;
            episode.violated = true;
            episode.passed_diagnosis |= candidate.passes_diagnosis();
        }
    }

    pub fn add_hold(&mut self, policy: &PolicyId, reason: Reason) {
        if let Some(episode) = self.under(policy) {
            episode.is_spared_for_replicas = matches!(reason, Reason::Spared | Reason::Overload);
        }
    }

    pub fn add_finding(&mut self, policy: &PolicyId, finding: &ReplayFinding) {
        if let Some(episode) = self.under(policy) {
            episode.findings.push(finding.clone());
            episode.is_listed = true;
        }
    }

    /// For a hold like one that the pod had in an earlier episode.
    pub fn add_unlisted_hold(&mut self, policy: &PolicyId, hold: ReplayFinding) {
        if let Some(episode) = self.under(policy) {
            episode.findings.push(hold);
        }
    }

    pub fn set_pending_hold(&mut self, policy: &PolicyId, hold: &ReplayFinding) {
        self.under(policy).into_iter().for_each(|episode| episode.pending = Some(Box::new(hold.clone())));
    }

    fn under(&mut self, policy: &PolicyId) -> Option<&mut Episode> {
        self.hot.iter_mut().find(|episode| episode.policy.id == *policy)
    }
}

#[derive(Debug, Default)]
pub struct Episodes {
    /// Those with a reap or a listed hold, and in the end the `unlisted`. The others are only counted, as a week can have
    /// millions.
    pub with_findings: Vec<Episode>,
    /// Of a pod's other held episodes under a policy: the longest that ended by itself, and the longest that did not.
    unlisted: BTreeMap<(Uid, PolicyId, bool), Episode>,
    /// The nanoseconds and the start of each pod's longest violation that had no finding under a policy.
    undecided: BTreeMap<(Uid, PolicyId), (Nanos, Timestamp)>,
    pub tallies: BTreeMap<(WorkloadName, PolicyId), Tally>,
    traced: bool,
    /// From this time on, samples that stop show the end of the history and not that of a pod.
    last_moments: Option<Timestamp>,
}

impl Episodes {
    /// If `traced`, each episode keeps its use for a chart.
    pub fn new(traced: bool, last_moments: Option<Timestamp>) -> Episodes {
        Episodes { traced, last_moments, ..Episodes::default() }
    }

    /// How an episode ended that could no longer be measured.
    fn ending_unseen(&self, episode: &Episode, later: Option<&Pod>, now: Timestamp) -> EpisodeEnd {
        if self.last_moments.is_some_and(|from| now >= from) {
            EpisodeEnd::StillHot
        } else if episode.has_finished(later) {
            EpisodeEnd::Finished
        } else {
            EpisodeEnd::Interrupted
        }
    }

    /// Takes a pod's latest sample.
    pub fn observe(&mut self, open: &mut OpenEpisodes, tracker: &PodTracker, now: Timestamp) {
        if open.hot.is_empty() && open.cooling.is_empty() && !tracker.is_hot() {
            return;
        }
        let longest = |selected: &PolicyWindows| {
            let streaks = selected.windows.iter().map(|window| &window.streak).enumerate();
            streaks.filter(|(_, streak)| streak.in_streak()).map(|(index, streak)| (streak.over(), index)).max()
        };
        let has_ended = |episode: &mut Episode| {
            let selected = tracker.policies.iter().find(|selected| selected.policy.id == episode.policy.id);
            // A streak that is not hot as a whole has no length for the moment.
            selected.and_then(longest).is_none_or(|(over, _)| over > 0 && over <= episode.over)
        };
        for mut episode in open.hot.extract_if(.., has_ended) {
            let has_cooled = episode.measure(tracker).is_some() && !tracker.pod.terminating;
            episode.ending =
                if has_cooled { EpisodeEnd::CalmedDown } else { self.ending_unseen(&episode, Some(&tracker.pod), now) };
            open.cooling.extend(self.count(episode));
        }
        let is_drawn = |episode: &mut Episode| {
            let enough = seconds(episode.length) * AFTERMATH;
            episode.extend_trace(tracker).is_none_or(|trace| trace.since_change() >= enough)
        };
        open.cooling.extract_if(.., is_drawn).for_each(|episode| self.keep(episode));
        for selected in &tracker.policies {
            let Some((over, window)) = longest(selected) else { continue };
            if let Some(episode) = open.under(&selected.policy.id) {
                (episode.window, episode.over) = (window, over.max(episode.over));
                episode.lengthen(tracker, selected);
                episode.extend_trace(tracker);
            } else if over > 0 {
                let mut episode = Episode::begin(tracker, selected, window, now, self.traced);
                episode.lengthen(tracker, selected);
                open.hot.push(episode);
            }
        }
    }

    /// For a pod that went at the time `gone`, or else one whose history ends here.
    pub fn close(&mut self, open: OpenEpisodes, gone: Option<Timestamp>) {
        for mut episode in open.hot {
            episode.ending = gone.map_or(EpisodeEnd::StillHot, |now| self.ending_unseen(&episode, None, now));
            self.count(episode).into_iter().for_each(|episode| self.keep(episode));
        }
        open.cooling.into_iter().for_each(|episode| self.keep(episode));
    }

    /// For when every pod has been closed.
    pub fn finish(&mut self) {
        self.with_findings.extend(std::mem::take(&mut self.unlisted).into_values());
        for episode in &mut self.with_findings {
            let longest = self.undecided.get(&(episode.pod.uid.clone(), episode.policy.id.clone()));
            let later = longest.filter(|(length, began)| *length > episode.length && *began > episode.began);
            episode.longer_later = later.map(|(length, _)| *length);
        }
    }

    fn keep(&mut self, episode: Episode) {
        if episode.is_listed {
            return self.with_findings.push(episode);
        }
        let key = (episode.pod.uid.clone(), episode.policy.id.clone(), episode.ending.is_by_itself());
        if self.unlisted.get(&key).is_none_or(|longest| episode.length > longest.length) {
            self.unlisted.insert(key, episode);
        }
    }

    /// Gives the episode back if it has a reap or a hold.
    fn count(&mut self, mut episode: Episode) -> Option<Episode> {
        let tally = self.tallies.entry((WorkloadName::of(&episode.pod), episode.policy.id.clone())).or_default();
        let by_itself = episode.ending.is_by_itself();
        let is_violation = episode.violated && !episode.is_repeat;
        tally.violations += usize::from(is_violation);
        tally.violations_ended_by_themselves += usize::from(is_violation && by_itself);
        tally.longest = tally.longest.max(episode.length);
        if by_itself && episode.could_be_reaped() {
            tally.ended_by_themselves += 1;
            tally.too_short_to_reap += usize::from(!episode.violated);
            tally.spared_from = tally.spared_from.max(((episode.length + JITTER) / SECOND + 1) as i64);
        }
        episode.trace.iter_mut().for_each(Trace::mark_change);
        let is_news = |hold: &ReplayFinding| {
            let is_hold_below_suspect =
                |it: &ReplayFinding| it.reason.is_some() && matches!(it.verdict(), Verdict::Working | Verdict::Unknown);
            episode.findings.iter().all(|earlier| hold.verdict() == Verdict::Suspect && is_hold_below_suspect(earlier))
        };
        let pending = episode.pending.take().filter(|hold| is_news(hold));
        episode.findings.extend(pending.map(|hold| *hold));
        if episode.violated && episode.findings.is_empty() {
            let longest = self.undecided.entry((episode.pod.uid.clone(), episode.policy.id.clone())).or_default();
            *longest = (episode.length, episode.began).max(*longest);
        }
        (!episode.findings.is_empty()).then_some(episode)
    }
}
