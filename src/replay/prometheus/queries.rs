//! Asks for series, however the server's labels are named.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};

use super::client::{Client, Series, quote};
use super::matchers::Matchers;
use super::metric::{LIMITS, NAMES, NAMESPACE_LABELS, POD_LABELS, USAGE};
use crate::model::pod::Labels;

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
        let labels: Vec<String> = match client.list("labels", &exported, range).await {
            // Not every server offers this. Series under exported labels are then reported as missing.
            Err(error) if matches!(error.code, Some(400 | 404 | 501)) => Vec::new(),
            labels => labels?,
        };
        let has_exported_labels = labels.iter().any(|label| label == "exported_namespace");
        Ok(Queries { client, matchers, range, has_exported_labels })
    }

    pub fn selectors(&self, name: &str, matcher: &str, namespaces: &[&str]) -> Vec<String> {
        let test = match namespaces {
            [only] => format!("={}", quote(only)),
            _ => format!("=~{}", quote(&Vec::from_iter(namespaces.iter().copied().map(regex::escape)).join("|"))),
        };
        let places = match self.has_exported_labels {
            true => vec![format!(r#"namespace{test},exported_namespace="""#), format!("exported_namespace{test}")],
            false => vec![format!("namespace{test}")],
        };
        places.iter().map(|place| self.matchers.selector(name, &[place, matcher])).collect()
    }

    /// The labels that `kube_pod_labels` has on any pod of the namespace, or of any namespace.
    pub async fn pod_label_names(&self, namespace: Option<&str>) -> Result<Vec<String>> {
        let selectors = match namespace {
            Some(namespace) => self.selectors(POD_LABELS, "", &[namespace]),
            None => vec![self.matchers.selector(POD_LABELS, &[])],
        };
        Ok(self.client.list("labels", &selectors, self.range).await?)
    }

    /// The namespaces that have any CPU use.
    pub async fn namespaces(&self) -> Result<BTreeSet<String>> {
        let values = async |label: &str, matcher: &str| {
            let selectors = [self.matchers.selector(USAGE, &[matcher])];
            self.client
                .list(&format!("label/{label}/values"), &selectors, self.range)
                .await
                .context("cannot list the namespaces")
        };
        let mut all = values("namespace", r#"exported_namespace="""#).await?;
        if self.has_exported_labels {
            all.extend(values("exported_namespace", "").await?);
        }
        Ok(BTreeSet::from_iter(all))
    }

    /// The labels of each namespace's `kube_namespace_labels` series: the present one, or else an earlier one.
    pub async fn namespace_labels(&self) -> Result<BTreeMap<String, Labels>> {
        let selector = self.matchers.selector(NAMESPACE_LABELS, &[]);
        let earlier = self.client.list("series", std::slice::from_ref(&selector), self.range).await?;
        let present = self.client.query(&selector, self.range.1).await?.into_iter().map(|series| series.metric);
        let named =
            |labels: Labels| Some((labels.get("exported_namespace").or(labels.get("namespace"))?.clone(), labels));
        Ok(earlier.into_iter().chain(present).filter_map(named).collect())
    }

    /// The error for a history in which `namespaces`, such as `namespace shop`, have no CPU use at all.
    pub async fn explain_no_usage(&self, namespaces: &str) -> anyhow::Error {
        let labels_of = async |matchers: &Matchers| {
            self.client.list("labels", &[matchers.selector(USAGE, &[])], self.range).await.unwrap_or_default()
        };
        let labels: Vec<String> = labels_of(&self.matchers).await;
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

fn plain_name(label: &str) -> &str {
    OTHER_NAMES.iter().find(|(other, _)| *other == label).map_or(label, |(_, plain)| plain)
}

/// `all` is the answer to one query.
pub fn use_plain_names(all: &mut [Series]) {
    let target_has_container = all.iter().any(|series| series.metric.contains_key("exported_container"));
    for Series { metric: labels, .. } in all {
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
