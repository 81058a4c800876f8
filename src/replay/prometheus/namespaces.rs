//! Which namespaces each policy covers, when only series are known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::exported_labels::{first_compared_with_empty, first_missing, original};
use super::metric::NAMESPACE_LABELS;
use super::queries::Queries;
use crate::api::selector::Selector;
use crate::model::namespace::{NAME_LABEL, Namespace, mismatch, needs_labels};
use crate::model::pod::Labels;
use crate::model::policy::Policy;
use crate::replay::namespaces::EVERY_NAMESPACE;
use crate::text::{count, first_few};

#[derive(Default)]
pub struct Namespaces {
    /// Those that have any CPU use, if some policy reaches beyond its own.
    all: BTreeSet<String>,
    /// The labels of each one's latest `kube_namespace_labels` series, if some policy asks for labels.
    series: Option<BTreeMap<String, Labels>>,
}

impl Namespaces {
    pub async fn read(queries: &Queries, policies: &[Arc<Policy>]) -> Result<Namespaces> {
        if !policies.iter().any(|policy| policy.id.is_cluster() || policy.id.namespace == EVERY_NAMESPACE) {
            return Ok(Namespaces::default());
        }
        let all = queries.namespaces().await?;
        if all.is_empty() {
            return Err(queries.explain_no_usage("any namespace").await);
        }
        let wanted = policies.iter().filter_map(|policy| policy.namespace_selector.as_ref()).any(needs_labels);
        Ok(Namespaces { all, series: if wanted { Some(queries.namespace_labels().await?) } else { None } })
    }

    pub fn covered_by(&self, policy: &Policy) -> Result<BTreeSet<String>> {
        match (&policy.namespace_selector, policy.id.namespace.as_str()) {
            (Some(selector), _) => {
                self.check_labels(policy, selector)?;
                Ok(self.all.iter().filter(|name| self.selects(selector, name)).cloned().collect())
            }
            (None, _) if policy.id.is_cluster() => Ok(BTreeSet::new()),
            (None, EVERY_NAMESPACE) => Ok(self.all.clone()),
            (None, own) => Ok([own.into()].into()),
        }
    }

    /// kube-state-metrics gives only the labels that it is told to, so one that no namespace has may just be left out.
    fn check_labels(&self, policy: &Policy, selector: &Selector) -> Result<()> {
        let series = Vec::from_iter(self.series.iter().flat_map(BTreeMap::values));
        let keys = || selector.keys().filter(|key| *key != NAME_LABEL);
        if let Some(key) = first_compared_with_empty(selector) {
            bail!(
                "policy {}: Prometheus cannot tell an empty label {key} from none; select namespaces by {NAME_LABEL}",
                policy.id
            );
        }
        let mut named = self.series.iter().flatten().filter(|_| needs_labels(selector));
        if let Some((name, _)) = named.find(|(_, labels)| original(selector, labels).is_none()) {
            bail!(
                "policy {}: two labels of the namespace {name} have one name in {NAMESPACE_LABELS}; select namespaces by {NAME_LABEL}",
                policy.id
            );
        }
        let stored = BTreeSet::from_iter(series.iter().flat_map(|labels| labels.keys().cloned()));
        let Some(missing) = first_missing(keys(), &stored) else { return Ok(()) };
        let lack = match series.is_empty() {
            true => format!("there is no {NAMESPACE_LABELS}"),
            false => format!("no series of {NAMESPACE_LABELS} has it"),
        };
        let allowed = Vec::from_iter(BTreeSet::from_iter(keys().map(String::as_str))).join(",");
        bail!(
            "policy {}: its namespaceSelector needs the label {missing}, and {lack}; run kube-state-metrics with \
             --metric-labels-allowlist=namespaces=[{allowed}], or select namespaces by {NAME_LABEL}",
            policy.id
        )
    }

    fn selects(&self, selector: &Selector, name: &str) -> bool {
        let labels = self.series.as_ref().and_then(|series| original(selector, series.get(name)?)).map(|mut labels| {
            labels.insert(NAME_LABEL.into(), name.into());
            Arc::new(labels)
        });
        mismatch(Some(selector), name, &Namespace::offline(name, labels)).is_none()
    }

    pub fn note(&self) -> Option<String> {
        self.series.as_ref().map(|_| format!("namespaces are selected by their latest labels in {NAMESPACE_LABELS}"))
    }

    /// A warning, if some namespace could not be tested.
    pub fn warning(&self) -> Option<String> {
        let series = self.series.as_ref()?;
        let unknown = Vec::from_iter(self.all.iter().filter(|name| !series.contains_key(*name)));
        (!unknown.is_empty()).then(|| {
            format!(
                "for {} ({}), there is no {NAMESPACE_LABELS} series, so no namespaceSelector could be tested by labels",
                count(unknown.len(), "namespace"),
                first_few(&unknown)
            )
        })
    }
}
