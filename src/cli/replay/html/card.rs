//! One episode on the page: where the pod ran, why it was held and what to do, and then its chart and the evidence.

use anyhow::Result;
use askama::Template;

use super::chart;
use super::words::{duration, reason, sentence, subject, text, time, title, usage};
use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::api::stack::StackEvidence;
use crate::model::units::seconds;
use crate::replay::episodes::{Episode, EpisodeEnd};
use crate::replay::findings::ReplayFinding;

/// askama escapes every value but the chart.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<article class="episode" id="chart-{{ number }}">
<header>
  <h3>{{ self::text(finding.pod) }}</h3>
  {% if finding.reason.is_none() %}<span class="tag reap">Would reap</span>{% else %}<span class="tag hold">Would hold</span>{% endif %}
  {% if is_needless %}<span class="tag caution">Needless</span>
  {% else if ended_by_itself %}<span class="tag quiet">Ended by itself</span>{% endif %}
</header>
<p class="quiet">{{ self::title(finding.counted_under) }} · policy {{ self::text(finding.policy) }} · <time>{{ self::time(finding.time) }}</time></p>
{% if let Some(location) = location %}<p class="location">{{ location_heading }} <code>{{ self::text(location) }}</code></p>{% endif %}
{% for cause in causes %}<p class="cause">{{ cause }}</p>{% endfor %}
{% if let Some(advice) = finding.advice %}<p class="next"><b>What to do:</b> {{ advice }}</p>{% endif %}
<p class="caption quiet">Blue is the CPU use of {{ subject }}.{% if was_starved %} Green adds the most that it can have waited for on a full node.{% endif %}</p>
<div class="chart" role="img" aria-label="CPU use of {{ subject }} against the threshold">{{ svg|safe }}</div>
<p><strong>{{ ending }}</strong></p>
{% if let Some(stack) = stack %}
{% if !stack.frames.is_empty() %}<p class="quiet">The stack, innermost call first:</p>
<ol class="stack">{% for frame in stack.frames %}<li><code>{{ self::text(frame) }}</code></li>{% endfor %}</ol>{% endif %}
{% if let Some(note) = stack.note %}<p class="stack-note">{{ self::text(note) }}</p>{% endif %}
{% endif %}
{% for fact in facts %}<p class="quiet">{{ fact }}</p>{% endfor %}
</article>"#
)]
pub struct Card<'a> {
    pub number: usize,
    /// The episode's main one.
    pub finding: &'a ReplayFinding,
    is_needless: bool,
    ended_by_itself: bool,
    location_heading: &'static str,
    location: Option<&'a str>,
    /// Why it was held, and its diagnosis.
    causes: Vec<String>,
    /// What the chart shows the use of.
    subject: String,
    was_starved: bool,
    svg: String,
    ending: String,
    stack: Option<&'a StackEvidence>,
    facts: Vec<String>,
}

impl<'a> Card<'a> {
    pub fn new(number: usize, episode: &'a Episode, finding: &'a ReplayFinding) -> Result<Card<'a>> {
        let (diagnosis, ended_by_itself) = (finding.diagnosis(), episode.ending.is_by_itself());
        let other_holds = episode.findings.iter().filter(|other| !std::ptr::eq(*other, finding)).filter_map(|other| {
            let after = duration(other.evidence.duration_seconds as f64);
            Some(sentence(&format!("after {after}, it was {}", hold(other)?)))
        });
        let thread =
            diagnosis.and_then(|it| it.threads.first()).map(|it| format!("Hottest thread: {}.", text(&it.to_string())));
        Ok(Card {
            number,
            finding,
            is_needless: finding.reason.is_none() && (ended_by_itself || finding.verdict() == Verdict::Working),
            ended_by_itself,
            location_heading: if finding.verdict() == Verdict::Stuck { "Stuck in" } else { "It runs in" },
            location: diagnosis.and_then(Diagnosis::location),
            causes: causes(finding),
            subject: subject(&episode.containers),
            was_starved: episode.was_starved(),
            svg: chart::render(episode)?,
            ending: ending(episode),
            stack: diagnosis.and_then(|diagnosis| diagnosis.stack.as_ref()),
            facts: [usage(&finding.evidence, &episode.containers)]
                .into_iter()
                .chain(thread)
                .chain(other_holds)
                .collect(),
        })
    }
}

fn hold(finding: &ReplayFinding) -> Option<String> {
    Some(format!("held ({}): {}", reason(finding.shown_reason()?), finding.detail.as_ref()?))
}

fn causes(finding: &ReplayFinding) -> Vec<String> {
    // A hold under `onlyIfStuck` has the diagnosis as its detail.
    let diagnosis = finding.diagnosis().filter(|diagnosis| finding.detail.as_ref() != Some(&diagnosis.reason));
    let diagnosis = diagnosis.map(|it| format!("Diagnosis: {}, as {}", it.verdict.name(), it.reason));
    hold(finding).into_iter().chain(diagnosis).map(|cause| sentence(&cause)).collect()
}

fn ending(episode: &Episode) -> String {
    let length = duration(seconds(episode.length));
    let later = episode.longer_later.map(|it| format!(" Later the same pod was hot for {}.", duration(seconds(it))));
    let ending = match episode.ending {
        EpisodeEnd::CalmedDown => format!("Left alone, it calmed down by itself after {length}."),
        EpisodeEnd::Finished => format!("Left alone, it finished its work after {length}."),
        EpisodeEnd::Interrupted => {
            format!(
                "Left alone, it stayed hot for {length}. Then it was deleted or restarted, or its samples have a gap."
            )
        }
        EpisodeEnd::StillHot => format!("Left alone, it was still hot after {length}, when its samples end."),
    };
    ending + &later.unwrap_or_default()
}
