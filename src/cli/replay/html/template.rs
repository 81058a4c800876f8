//! The page's markup. askama escapes every value but the style sheet, the charts and the cards, which are made here.

use askama::Template;

use super::card::Card;
use super::words::{duration, policy_title, reason, sentence, text};
use crate::cli::replay::report::ReplayReport;
use crate::replay::workloads::WorkloadSummary;

const STYLE: &str = include_str!("style.css");

// These keep the page under 5 MB.
pub const MAX_WORKLOADS: usize = 500;
const MAX_SUGGESTIONS: usize = 10;

fn longest(row: &WorkloadSummary) -> String {
    duration(row.longest_seconds as f64)
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r##"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="color-scheme" content="light dark">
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
  {% if !verdicts.is_empty() %}<p class="lead">Their diagnoses: {{ verdicts }}.</p>{% endif %}
  <p class="quiet">{{ scope }} To reap a pod is to remove it, so that a fresh one takes its place.</p>
  {% for warning in warnings %}<p class="warning">{{ warning }}</p>{% endfor %}
  <ul class="figures">
    <li><b class="reap">{{ report.findings.reaps.len() }}</b> would have been reaped</li>
    <li><b{% if needless > 0 %} class="caution"{% endif %}>{{ needless }}</b> of those needlessly: the pod was working, or its episode ended by itself</li>
    <li><b class="hold">{{ held }}</b> more would have been held by a guard</li>
    <li><b{% if misses_many %} class="caution"{% endif %}>{{ report.pods_evaluated }}</b> of {{ report.pods_selected }} selected pods evaluated</li>
  </ul>
  <nav aria-label="Sections">
    {% if !report.suggestions.is_empty() %}<a href="#suggestion">What to set</a>{% endif %}
    {% if !sweep.is_empty() %}<a href="#sweep">Other settings</a>{% endif %}
    {% if !report.workloads.is_empty() %}<a href="#workloads">Workloads</a>{% endif %}
    <a href="#notes">Caveats ({{ notes.len() }})</a>
    {% if !cards.is_empty() %}<a href="#episodes">Episodes</a>{% endif %}
  </nav>
</header>

{% if !report.suggestions.is_empty() %}
<section id="suggestion">
  <h2>What to set</h2>
  <div class="advice">
    <div>
      {% for each in report.suggestions.iter().take(self::MAX_SUGGESTIONS) %}
      <h3>{{ self::sentence(&each.advice()) }}</h3>
      <p class="quiet">Policy {{ self::policy_title(each.policy) }}. {{ self::sentence(&each.reasons().join(" ")) }}</p>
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

{% if !sweep.is_empty() %}
<section id="sweep">
  <h2>Reaps under other settings</h2>
  {% if has_ranges %}<p class="quiet">The higher of two numbers counts the pods that could not be diagnosed.</p>{% endif %}
  {% for table in sweep %}
  <table>
    <thead><tr>{% for heading in table.headings %}<th>{{ heading }}</th>{% endfor %}</tr></thead>
    <tbody>{% for row in table.rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}</tbody>
  </table>
  {% endfor %}
</section>
{% endif %}

{% if !report.workloads.is_empty() %}
<section id="workloads">
  <h2>In which workloads</h2>
  <p class="quiet">Episodes count here if they lasted long enough for a reap. A name leads to its charts.</p>
  <table>
    <thead><tr>
      <th>Workload</th><th>Reaps</th><th>Holds</th><th>Episodes</th><th>Ended by themselves</th><th>Longest</th>
    </tr></thead>
    <tbody>
    {% for (row, chart) in rows %}
    <tr>
      <td>{% if let Some(chart) = chart %}<a href="#chart-{{ chart }}">{% endif -%}
        <span class="quiet">{{ self::text(row.name.namespace) }}/</span><wbr>{{ self::text(row.name.workload) }}
        {%- if chart.is_some() %}</a>{% endif %}</td>
      <td><span class="bar"><i style="width:{{ row.reaps * 100 / most_reaps }}%"></i></span>{{ row.reaps }}</td>
      <td><span class="quiet reasons">{% for name in row.shown_reasons %}{{ self::reason(name) }}{% if !loop.last %}, {% endif %}{% endfor %}</span> {{ row.holds }}</td>
      <td>{{ row.episodes }}</td><td>{{ row.ended_by_themselves }}</td><td>{{ self::longest(row) }}</td>
    </tr>
    {% endfor %}
    </tbody>
  </table>
  {% if report.workloads.len() > self::MAX_WORKLOADS %}
  <p class="left-out">Workloads left out: {{ report.workloads.len() - self::MAX_WORKLOADS }}, those with the fewest reaps. <code>-o json</code> has all.</p>
  {% endif %}
</section>
{% endif %}

<section id="notes">
  <h2>Caveats</h2>
  <ul class="quiet">{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul>
</section>

{% if !cards.is_empty() %}
<section id="episodes">
  <h2>Episodes with a reap or a hold</h2>
  <p class="quiet">A chart shows CPU use in millicores (1000m is one core), as it really went on. Time counts from the start of the episode.
    A pod that was held many times for one reason has charts for its first episode and its longest ones.</p>
  {% if cards.len() < report.episodes.len() %}
  <p class="left-out">To keep this page small, {{ report.episodes.len() - cards.len() }} of {{ report.episodes.len() }} charts are
    left out. Reaps were drawn first, beginning with each workload's longest. <code>-o json</code> lists every reap and hold.</p>
  {% endif %}
  <div class="episodes">{% for card in cards %}{{ card|safe }}{% endfor %}</div>
</section>
{% endif %}
</main>
</body>
</html>
"##
)]
pub struct HtmlPage<'a> {
    pub report: &'a ReplayReport,
    pub headline: String,
    /// Whether over a tenth of the selected pods could not be evaluated.
    pub misses_many: bool,
    /// The report's notes that belong at the top, and the others.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The workloads with the most reaps.
    pub reaped_in: String,
    /// How many reaps had each verdict.
    pub verdicts: String,
    pub scope: String,
    /// The reaps of working pods, and those in episodes that ended by themselves.
    pub needless: usize,
    /// The pods that were held and never reaped.
    pub held: usize,
    /// Of any one workload. Its bar is full.
    pub most_reaps: usize,
    /// All suggested policies, unless they are too long.
    pub yaml: Option<String>,
    /// Each with the number of its first card.
    pub rows: Vec<(&'a WorkloadSummary, Option<usize>)>,
    pub cards: Vec<Card<'a>>,
    pub sweep: Vec<HtmlTable>,
    /// Whether some cell of the sweep has two numbers.
    pub has_ranges: bool,
}

pub struct HtmlTable {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}
