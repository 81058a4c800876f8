//! Label selectors, with the API server's rules for what is a valid one.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::names::{check_label_key, check_label_value};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Selector {
    /// Labels that must all have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    /// The label to test.
    pub key: String,
    /// How to test it.
    pub operator: Operator,
    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match self.operator {
            Operator::In => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels))
    }

    /// The first requirement that `labels` fail, and what they have instead.
    pub fn mismatch(&self, labels: &Labels) -> Option<String> {
        let plain = self.match_labels.iter().find(|(key, value)| labels.get(*key) != Some(value));
        let (key, wanted) = plain.map(|(key, value)| (key, format!("{key}={value}"))).or_else(|| {
            let failed = self.match_expressions.iter().find(|requirement| !requirement.holds(labels))?;
            Some((&failed.key, failed.to_string()))
        })?;
        Some(match labels.get(key) {
            Some(value) => format!("needs {wanted}, but the label is {value:?}"),
            None => format!("needs {wanted}, but there is no such label"),
        })
    }

    /// Whether it asks for this very value of the label.
    pub fn names(&self, key: &str, value: &str) -> bool {
        let lists = |requirement: &Requirement| {
            requirement.key == key
                && requirement.operator == Operator::In
                && requirement.values.iter().any(|listed| listed == value)
        };
        self.match_labels.get(key).is_some_and(|wanted| wanted == value) || self.match_expressions.iter().any(lists)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|requirement| &requirement.key))
    }

    /// The error starts with the path below the selector.
    pub fn validate(&self) -> Result<(), String> {
        for (key, value) in &self.match_labels {
            check_label(key, std::slice::from_ref(value)).map_err(|why| format!("matchLabels: {why}"))?;
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            let Requirement { key, operator, values } = requirement;
            match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
                (true, true) => Err(format!("{operator:?} needs at least one value")),
                (false, false) => Err(format!("{operator:?} takes no values")),
                _ => check_label(key, values),
            }
            .map_err(|why| format!("matchExpressions[{index}]: {why}"))?;
        }
        Ok(())
    }
}

/// A key that no pod can carry would make `NotIn` and `DoesNotExist` select every pod.
fn check_label(key: &str, values: &[String]) -> Result<(), String> {
    check_label_key(key)?;
    values.iter().try_for_each(|value| check_label_value(value))
}
