//! The page's markup. askama escapes every value but the style sheet, the charts and the cards, which are made here.

use askama::Template;

const STYLE: &str = include_str!("style.css");

/// The start of a list that may be too long for the page.
pub struct Shown<T> {
    pub items: Vec<T>,
    pub left_out: usize,
}

impl<T> Shown<T> {
    pub fn first<S>(all: &[S], most: usize, show: impl Fn(&S) -> T) -> Shown<T> {
        Shown { items: all.iter().take(most).map(show).collect(), left_out: all.len().saturating_sub(most) }
    }
}

pub struct Advice {
    pub policy: String,
    pub advice: String,
    pub reasons: String,
    /// Each workload, and its annotation.
    pub exceptions: Shown<(String, String)>,
    pub yaml: String,
}

pub struct Row {
    pub namespace: String,
    pub workload: String,
    pub reaps: usize,
    pub bar_percent: usize,
    pub holds: usize,
    pub hold_reasons: String,
    pub episodes: usize,
    pub ended_by_themselves: usize,
    pub longest: String,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<article class="episode">
<header>
  <h3>{{ pod }}</h3>
  {% if is_reap %}<span class="tag reap">Would reap</span>{% else %}<span class="tag hold">Would hold</span>{% endif %}
  {% if ended_by_itself %}<span class="tag calm">Ended by itself</span>{% endif %}
</header>
<p class="quiet">{{ workload }} · policy {{ policy }} · <time>{{ time }}</time></p>
<div role="img" aria-label="CPU use against the limit and the threshold">{{ svg|safe }}</div>
<p><strong>{{ ending }}</strong></p>
{% for fact in facts %}<p class="quiet">{{ fact }}</p>{% endfor %}
</article>"#
)]
pub struct Card {
    pub pod: String,
    pub workload: String,
    pub policy: String,
    pub time: String,
    pub is_reap: bool,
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
  {% for warning in warnings %}<p class="warning">{{ warning }}</p>{% endfor %}
  <ul class="figures">
    <li><b class="reap">{{ reaps }}</b> would have been reaped</li>
    <li><b class="calm">{{ needless }}</b> of those calmed down by themselves later</li>
    <li><b class="hold">{{ held }}</b> more stayed hot, and were held by a guard</li>
    <li><b>{{ evaluated }}</b> of {{ selected }} selected pods evaluated</li>
  </ul>
</header>

{% if !advice.items.is_empty() %}
<section id="suggestion">
  <h2>What to set</h2>
  {% for each in advice.items %}
  <div class="advice">
    <div>
      <h3>{{ each.advice }}</h3>
      <p class="quiet">Policy {{ each.policy }}. An episode is a time in which a pod stayed at or over the threshold.</p>
      <p>{{ each.reasons }}</p>
      {% if !each.exceptions.items.is_empty() %}
      <ul class="exceptions">
        {% for (workload, annotation) in each.exceptions.items %}
        <li><strong>{{ workload }}</strong> <code>{{ annotation }}</code></li>
        {% endfor %}
      </ul>
      {% endif %}
      {% if each.exceptions.left_out > 0 %}
      <p class="left-out">Exceptions left out: {{ each.exceptions.left_out }}. <code>--sweep -o json</code> has all.</p>
      {% endif %}
    </div>
    <pre>{{ each.yaml }}</pre>
  </div>
  {% endfor %}
  {% if advice.left_out > 0 %}
  <p class="left-out">Policies left out: {{ advice.left_out }}. <code>--sweep -o json</code> has all.</p>
  {% endif %}
</section>
{% endif %}

{% if !workloads.items.is_empty() %}
<section id="workloads">
  <h2>In which workloads</h2>
  <p class="quiet">Episodes count here if they lasted long enough for a reap.</p>
  <table>
    <thead><tr>
      <th>Workload</th><th>Reaps</th><th>Holds</th><th>Episodes</th><th>Ended by themselves</th><th>Longest</th>
    </tr></thead>
    <tbody>
    {% for row in workloads.items %}
    <tr>
      <td><span class="quiet">{{ row.namespace }}/</span><wbr>{{ row.workload }}</td>
      <td><span class="bar"><i style="width:{{ row.bar_percent }}%"></i></span>{{ row.reaps }}</td>
      <td><span class="quiet reasons">{{ row.hold_reasons }}</span> {{ row.holds }}</td>
      <td>{{ row.episodes }}</td><td>{{ row.ended_by_themselves }}</td><td>{{ row.longest }}</td>
    </tr>
    {% endfor %}
    </tbody>
  </table>
  {% if workloads.left_out > 0 %}
  <p class="left-out">Workloads left out: {{ workloads.left_out }}, those with the fewest reaps. <code>-o json</code> has all.</p>
  {% endif %}
</section>
{% endif %}

{% if !cards.items.is_empty() %}
<section id="episodes">
  <h2>Each episode with a reap or a hold</h2>
  <p class="quiet">Blue is the pod's CPU use in millicores (1000m is one core), as it really went on. Time counts from when it turned hot.</p>
  {% if cards.left_out > 0 %}
  <p class="left-out">To keep this page small, {{ cards.left_out }} of {{ cards.left_out + cards.items.len() }} charts are
    left out. Each workload's longest episodes were drawn first. <code>-o json</code> lists every reap and hold.</p>
  {% endif %}
  <div class="episodes">{% for card in cards.items %}{{ card|safe }}{% endfor %}</div>
</section>
{% endif %}

{% if let Some((headings, rows)) = grid.split_first() %}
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
  <ul class="quiet">{% for note in notes %}<li>{{ note }}</li>{% endfor %}</ul>
</section>
</main>
</body>
</html>
"#
)]
pub struct Page {
    pub headline: String,
    /// The workloads with the most reaps.
    pub reaped_in: String,
    pub scope: String,
    pub warnings: Vec<String>,
    pub reaps: usize,
    /// The reaps in episodes that ended by themselves.
    pub needless: usize,
    /// The pods that were held and never reaped.
    pub held: usize,
    pub evaluated: usize,
    pub selected: usize,
    pub advice: Shown<Advice>,
    pub workloads: Shown<Row>,
    pub grid: Vec<Vec<String>>,
    pub cards: Shown<Card>,
    pub notes: Vec<String>,
}
