//! The page's markup. askama escapes every value but the style sheet, the charts and the cards, which are made here.

use askama::Template;
use jiff::Timestamp;

use crate::cli::replay::report::Report;
use crate::replay::findings::{Finding, WorkloadName};
use crate::text::{printable, truncate};

const STYLE: &str = include_str!("style.css");

// These keep the page under 5 MB.
const MAX_WORKLOADS: usize = 500;
const MAX_SUGGESTIONS: usize = 10;
const MAX_TEXT_BYTES: usize = 700;

/// The template escapes markup. This spells out what would reorder or hide the text around it.
pub fn text(outside: &str) -> String {
    let more = if outside.len() > MAX_TEXT_BYTES { "…" } else { "" };
    printable(truncate(outside, MAX_TEXT_BYTES)) + more
}

/// A first word that may be a field's name, such as `forSeconds`, keeps its spelling.
fn sentence(phrase: &str) -> String {
    let mut sentence = text(phrase.trim_end_matches('.')) + ".";
    if sentence.split(' ').next().is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())) {
        sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    }
    sentence
}

pub fn time(at: &Timestamp) -> String {
    at.strftime("%-d %b %Y, %H:%M:%S UTC").to_string()
}

pub fn title(name: &WorkloadName) -> String {
    text(&format!("{}/{}", name.namespace, name.workload))
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<article class="episode">
<header>
  <h3>{{ self::text(last.pod) }}</h3>
  {% if last.reason.is_none() %}<span class="tag reap">Would reap</span>{% else %}<span class="tag hold">Would hold</span>{% endif %}
  {% if ended_by_itself %}<span class="tag calm">Ended by itself</span>{% endif %}
</header>
<p class="quiet">{{ self::title(last.counted_under) }} · policy {{ self::text(last.policy) }} · <time>{{ self::time(last.time) }}</time></p>
<div role="img" aria-label="CPU use against the limit and the threshold">{{ svg|safe }}</div>
<p><strong>{{ ending }}</strong></p>
{% for fact in facts %}<p class="quiet">{{ self::sentence(fact) }}</p>{% endfor %}
</article>"#
)]
pub struct Card<'a> {
    /// The episode's reap, or else its last hold.
    pub last: &'a Finding,
    pub ended_by_itself: bool,
    pub ending: String,
    pub facts: Vec<String>,
    pub svg: String,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>cpu-reaper: {{ headline }}</title>
<style>{{ self::STYLE|safe }}</style>
</head>
<body>
<main>
<header id="answer">
  <p class="product">cpu-reaper replay</p>
  <h1>{{ headline }}</h1>
  {% if !reaped_in.is_empty() %}<p class="lead">In {{ reaped_in }}.</p>{% endif %}
  <p class="quiet">{{ scope }} To reap a pod is to remove it, so that a fresh one takes its place.</p>
  {% for warning in report.warnings %}<p class="warning">{{ self::sentence(warning) }}</p>{% endfor %}
  <ul class="figures">
    <li><b class="reap">{{ report.findings.reaps.len() }}</b> would have been reaped</li>
    <li><b class="calm">{{ needless }}</b> of those calmed down by themselves later</li>
    <li><b class="hold">{{ held }}</b> more stayed hot, and were held by a guard</li>
    <li><b>{{ report.pods_evaluated }}</b> of {{ report.pods_selected }} selected pods evaluated</li>
  </ul>
</header>

{% if !report.suggestions.is_empty() %}
<section id="suggestion">
  <h2>What to set</h2>
  <div class="advice">
    <div>
      {% for each in report.suggestions.iter().take(self::MAX_SUGGESTIONS) %}
      <h3>{{ self::sentence(&each.advice(crate::text::span)) }}</h3>
      <p class="quiet">Policy {{ self::text(each.policy) }}. {{ each.reasons(crate::text::span).join(" ") }}</p>
      <p class="promise">{{ each.promise().join(" ") }}</p>
      {% endfor %}
      {% if report.suggestions.len() > self::MAX_SUGGESTIONS %}
      <p class="left-out">Advice left out for {{ report.suggestions.len() - self::MAX_SUGGESTIONS }} more policies. <code>--sweep -o json</code> has all.</p>
      {% endif %}
      <p class="quiet">An episode is a time in which a pod stayed at or over the threshold.</p>
    </div>
    {% if let Some(yaml) = yaml %}<pre tabindex="0">{{ yaml }}</pre>
    {% else %}<p class="left-out">The suggested policies are too long for this page. <code>--sweep</code> prints them.</p>{% endif %}
  </div>
</section>
{% endif %}

{% if !report.workloads.is_empty() %}
<section id="workloads">
  <h2>In which workloads</h2>
  <p class="quiet">Episodes count here if they lasted long enough for a reap.</p>
  <table>
    <thead><tr>
      <th>Workload</th><th>Reaps</th><th>Holds</th><th>Episodes</th><th>Ended by themselves</th><th>Longest</th>
    </tr></thead>
    <tbody>
    {% for row in report.workloads.iter().take(self::MAX_WORKLOADS) %}
    <tr>
      <td><span class="quiet">{{ self::text(row.name.namespace) }}/</span><wbr>{{ self::text(row.name.workload) }}</td>
      <td><span class="bar"><i style="width:{{ row.reaps * 100 / most_reaps }}%"></i></span>{{ row.reaps }}</td>
      <td><span class="quiet reasons">{{ row.hold_reasons|join(", ") }}</span> {{ row.holds }}</td>
      <td>{{ row.episodes }}</td><td>{{ row.ended_by_themselves }}</td><td>{{ row.longest() }}</td>
    </tr>
    {% endfor %}
    </tbody>
  </table>
  {% if report.workloads.len() > self::MAX_WORKLOADS %}
  <p class="left-out">Workloads left out: {{ report.workloads.len() - self::MAX_WORKLOADS }}, those with the fewest reaps. <code>-o json</code> has all.</p>
  {% endif %}
</section>
{% endif %}

{% if !cards.is_empty() %}
<section id="episodes">
  <h2>Each episode with a reap or a hold</h2>
  <p class="quiet">Blue is the pod's CPU use in millicores (1000m is one core), as it really went on. Time counts from when it turned hot.</p>
  {% if cards.len() < report.episodes.len() %}
  <p class="left-out">To keep this page small, {{ report.episodes.len() - cards.len() }} of {{ report.episodes.len() }} charts are
    left out. Each workload's longest episodes were drawn first. <code>-o json</code> lists every reap and hold.</p>
  {% endif %}
  <div class="episodes">{% for card in cards %}{{ card|safe }}{% endfor %}</div>
</section>
{% endif %}

{% if let Some((headings, rows)) = report.grid.split_first() %}
<section id="sweep">
  <h2>Reaps under other settings</h2>
  <div class="wide"><table>
    <thead><tr>{% for heading in headings %}<th>{{ heading }}</th>{% endfor %}</tr></thead>
    <tbody>{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}</tbody>
  </table></div>
</section>
{% endif %}

<section id="notes">
  <h2>What this rests on</h2>
  <ul class="quiet">{% for note in report.notes.iter().skip(report.warnings.len()) %}<li>{{ self::sentence(note) }}</li>{% endfor %}</ul>
</section>
</main>
</body>
</html>
"#
)]
pub struct Page<'a> {
    pub report: &'a Report,
    pub headline: String,
    /// The workloads with the most reaps.
    pub reaped_in: String,
    pub scope: String,
    /// The reaps in episodes that ended by themselves.
    pub needless: usize,
    /// The pods that were held and never reaped.
    pub held: usize,
    /// Of any one workload. Its bar is full.
    pub most_reaps: usize,
    /// All suggested policies, unless they are too long.
    pub yaml: Option<String>,
    pub cards: Vec<Card<'a>>,
}
