//! The labels of pods and namespaces, as kube-state-metrics spells them.

use std::collections::BTreeSet;

use crate::api::selector::Selector;
use crate::model::pod::Labels;

fn underscored(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The names that kube-state-metrics gives a label, since and before version 2.
fn exported(key: &str) -> [String; 2] {
    let (mut name, mut after_lower) = (String::from("label_"), false);
    for c in underscored(key).chars() {
        name.extend((after_lower && c.is_ascii_uppercase()).then_some('_'));
        name.push(c.to_ascii_lowercase());
        after_lower = c.is_ascii_lowercase() || c.is_ascii_digit();
    }
    [name, format!("label_{}", underscored(key))]
}

/// Whether a series' label can be the label `key`. Some servers keep dots and slashes in names. Where two of an
/// object's labels would get one name, kube-state-metrics adds `_conflict1` and `_conflict2`.
fn can_be(stored: &str, key: &str) -> bool {
    let stored = underscored(stored);
    let is_numbered = |rest: &str| rest.strip_prefix("_conflict").is_some_and(|number| number.parse::<u32>().is_ok());
    exported(key).iter().filter_map(|name| stored.strip_prefix(name)).any(|rest| rest.is_empty() || is_numbered(rest))
}

/// The labels that `selector` asks about, read from those of a series. Gives `None` if one of them could have either of
/// two values.
pub fn original(selector: &Selector, series: &Labels) -> Option<Labels> {
    let mut labels = Labels::new();
    for key in selector.keys() {
        let values = series.iter().filter(|(name, _)| name.starts_with("label_") && can_be(name, key));
        let mut values = BTreeSet::from_iter(values.map(|(_, value)| value));
        labels.extend(values.pop_first().map(|value| (key.clone(), value.clone())));
        if !values.is_empty() {
            return None;
        }
    }
    Some(labels)
}

/// The first of `keys` that is not among the `stored` names, however it is spelt.
pub fn first_missing<'a>(mut keys: impl Iterator<Item = &'a String>, stored: &BTreeSet<String>) -> Option<&'a String> {
    keys.find(|key| !stored.iter().any(|name| can_be(name, key)))
}

/// The first label that `selector` compares with the empty value. Prometheus stores no label that has that.
pub fn first_compared_with_empty(selector: &Selector) -> Option<&String> {
    let plain = selector.match_labels.iter().find(|(_, value)| value.is_empty()).map(|(key, _)| key);
    let listing = selector.match_expressions.iter().find(|requirement| requirement.values.iter().any(String::is_empty));
    plain.or(listing.map(|requirement| &requirement.key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_found_under_each_of_its_spellings() {
        for stored in
            ["label_a_io_team_name", "label_a_io_teamName", "label_a.io/teamName", "label_a_io_team_name_conflict2"]
        {
            assert!(can_be(stored, "a.io/teamName"), "{stored}");
        }
        for stored in ["a_io_team_name", "label_a_io_team_names", "label_a_io_team_name_conflict", "label_a_io_team"] {
            assert!(!can_be(stored, "a.io/teamName"), "{stored}");
        }
    }
}
