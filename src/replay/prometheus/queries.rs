//! Asks for series, however the server's labels are named.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};

use super::client::{Client, QuerySeries, quote};
use super::matchers::Matchers;
use super::metric::{LIMITS, NAMES, NAMESPACE_LABELS, POD_LABELS, USAGE};
use super::span::QuerySpan;
use crate::model::pod::Labels;
use crate::remediate::ApiError;

/// Keeps a URL under the 8 kB that proxies commonly allow.
pub const NAMESPACES_IN_A_QUERY: usize = 50;
/// In milliseconds: how much time one query for labels covers at least and at most.
const SHORTEST_SCAN: i64 = 60_000;
const LONGEST_SCAN: i64 = 12 * 3_600_000;

/// Labels that hold the true value of another. Without `honor_labels`, Prometheus gives the plain names
/// to the scraped target and prefixes the series' own. The first two are the names before Kubernetes 1.16.
const OTHER_NAMES: [(&str, &str); 7] = [
    ("pod_name", "pod"),
    ("container_name", "container"),
    ("exported_namespace", "namespace"),
    ("exported_pod", "pod"),
    ("exported_container", "container"),
    ("exported_node", "node"),
    ("exported_uid", "uid"),
];

/// Asks for series by namespace, whichever label holds that.
pub struct Queries {
    pub client: Client,
    matchers: Matchers,
    /// Unix milliseconds.
    pub range: (i64, i64),
    has_exported_labels: bool,
}

impl Queries {
    pub async fn new(client: Client, matchers: Matchers, range: (i64, i64)) -> Result<Queries> {
        let exported = NAMES.map(|(_, name)| matchers.selector(name, &[r#"exported_namespace!="""#]));
        let queries = Queries { client, matchers, range, has_exported_labels: false };
        let has_exported_labels = !queries.values("exported_namespace", &exported).await?.is_empty();
        Ok(Queries { has_exported_labels, ..queries })
    }

    /// Gives `take` the labels of the series that `selector` matches, or only the label `only`, until it says that it
    /// has enough. The latest come first. This needs only the route `query`, which every server has.
    async fn scan(
        &self,
        selector: &str,
        only: Option<&str>,
        mut take: impl FnMut(Labels) -> bool,
    ) -> Result<(), ApiError> {
        let ((start, mut end), mut span) = (self.range, QuerySpan::new(SHORTEST_SCAN, LONGEST_SCAN, LONGEST_SCAN));
        while end > start {
            let length = span.length().min(end - start);
            let all = format!("count_over_time({selector}[{length}ms])");
            let query = only.map(|label| format!("count by ({label}) ({all})")).unwrap_or(all);
            match self.client.query(&query, end).await {
                Ok(answer) => {
                    if answer.into_iter().any(|series| take(series.metric)) {
                        break;
                    }
                    span.answered(true);
                    end -= length;
                }
                Err(error) => span.refused(length, error)?,
            }
        }
        Ok(())
    }

    /// The values of a label on the series that any of `selectors` matches.
    async fn values(&self, label: &str, selectors: &[String]) -> Result<BTreeSet<String>, ApiError> {
        match self.client.label_values(label, selectors, self.range).await {
            Ok(values) => return Ok(BTreeSet::from_iter(values)),
            Err(error) if error.is(401) || error.is(429) => return Err(error),
            // Servers and proxies that lack the route refuse it in many ways.
            Err(_) => {}
        }
        let mut values = BTreeSet::new();
        for selector in selectors {
            let take = |mut labels: Labels| {
                values.extend(labels.remove(label));
                false
            };
            self.scan(selector, Some(label), take).await?;
        }
        Ok(values)
    }

    pub fn selectors(&self, name: &str, others: &[&str], namespaces: &[&str]) -> Vec<String> {
        let test = is_one_of(namespaces);
        let places = match self.has_exported_labels {
            true => vec![format!(r#"namespace{test},exported_namespace="""#), format!("exported_namespace{test}")],
            false => vec![format!("namespace{test}")],
        };
        places.iter().map(|place| self.matchers.selector(name, &[&[place.as_str()], others].concat())).collect()
    }

    /// The labels that `kube_pod_labels` has on any pod of the namespace, or of any namespace. The search ends once
    /// they are `enough`.
    pub async fn pod_label_names(
        &self,
        namespace: Option<&str>,
        enough: impl Fn(&BTreeSet<String>) -> bool,
    ) -> Result<BTreeSet<String>> {
        let selectors = match namespace {
            Some(namespace) => self.selectors(POD_LABELS, &[], &[namespace]),
            None => vec![self.matchers.selector(POD_LABELS, &[])],
        };
        let mut names = BTreeSet::new();
        for selector in selectors {
            if enough(&names) {
                break;
            }
            let take = |labels: Labels| {
                let known = names.len();
                names.extend(labels.into_keys());
                names.len() > known && enough(&names)
            };
            self.scan(&selector, None, take).await?;
        }
        Ok(names)
    }

    /// The namespaces that have any CPU use.
    pub async fn namespaces(&self) -> Result<BTreeSet<String>> {
        let values = async |label: &str, matcher: &str| {
            self.values(label, &[self.matchers.selector(USAGE, &[matcher])]).await.context("cannot list the namespaces")
        };
        let mut all = values("namespace", r#"exported_namespace="""#).await?;
        if self.has_exported_labels {
            all.extend(values("exported_namespace", "").await?);
        }
        Ok(all)
    }

    /// The labels of each namespace's `kube_namespace_labels` series: the present one, or else an earlier one.
    pub async fn namespace_labels(&self) -> Result<BTreeMap<String, Labels>> {
        let (selector, mut all) = (self.matchers.selector(NAMESPACE_LABELS, &[]), BTreeMap::new());
        let mut take = |labels: Labels| {
            if let Some(name) = labels.get("exported_namespace").or(labels.get("namespace")) {
                all.entry(name.clone()).or_insert(labels);
            }
            false
        };
        for present in self.client.query(&selector, self.range.1).await? {
            take(present.metric);
        }
        self.scan(&selector, None, take).await?;
        Ok(all)
    }

    /// The error for a history in which `namespaces`, such as `namespace shop`, have no CPU use at all.
    pub async fn explain_no_usage(&self, namespaces: &str) -> anyhow::Error {
        let labels_of = async |matchers: &Matchers| {
            let mut names = BTreeSet::new();
            let take = |labels: Labels| {
                names.extend(labels.into_keys());
                names.contains("namespace") && names.contains("pod")
            };
            // The error that this explains matters more than one of its own.
            let _ = self.scan(&matchers.selector(USAGE, &[]), None, take).await;
            Vec::from_iter(names)
        };
        let labels = labels_of(&self.matchers).await;
        let has = |wanted: &str| labels.iter().any(|label| plain_name(label) == wanted);
        let cause = if !self.client.warnings().is_empty() {
            format!("its answers were partial: {}", Vec::from_iter(self.client.warnings()).join("; "))
        } else if has("namespace") && has("pod") {
            "it has that metric for other namespaces; check -n and the policies' namespaces".into()
        } else if !labels.is_empty() {
            format!("that metric needs the labels namespace and pod, and has {}", labels.join(", "))
        } else if !self.matchers.is_empty() && !labels_of(&Matchers::default()).await.is_empty() {
            format!("none of its series matches --match {}", self.matchers)
        } else {
            "does it scrape the kubelets' /metrics/cadvisor?".into()
        };
        anyhow!("it has no {USAGE} for {namespaces} in that time; {cause}")
    }

    /// What to add when limits are missing.
    pub fn hint_for_limits(&self) -> Option<String> {
        (!self.matchers.is_empty()).then(|| format!("--match {} applies to {LIMITS} too", self.matchers))
    }
}

/// A matcher without its label.
pub fn is_one_of(values: &[&str]) -> String {
    // A dash needs no escape here, and that would take six bytes of a URL.
    let literal = |value: &&str| regex::escape(value).replace(r"\-", "-");
    match values {
        [only] => format!("={}", quote(only)),
        _ => format!("=~{}", quote(&Vec::from_iter(values.iter().map(literal)).join("|"))),
    }
}

/// Which of a series' labels has the name of its pod.
pub fn pod_label(labels: &Labels) -> &'static str {
    let mut others = OTHER_NAMES.iter().rev().filter(|(_, plain)| *plain == "pod").map(|(other, _)| *other);
    others.find(|other| labels.contains_key(*other)).unwrap_or("pod")
}

fn plain_name(label: &str) -> &str {
    OTHER_NAMES.iter().find(|(other, _)| *other == label).map_or(label, |(_, plain)| plain)
}

/// `all` is the answer to one query.
pub fn use_plain_names(all: &mut [QuerySeries]) {
    let target_has_container = all.iter().any(|series| series.metric.contains_key("exported_container"));
    for QuerySeries { metric: labels, .. } in all {
        labels.remove("__name__");
        // The series of a pod's own cgroup has no `exported_container` to replace the target's `container`.
        if target_has_container && labels.contains_key("exported_pod") {
            labels.remove("container");
        }
        for (other, plain) in OTHER_NAMES {
            if let Some(value) = labels.remove(other) {
                labels.insert(plain.into(), value);
            }
        }
    }
}
