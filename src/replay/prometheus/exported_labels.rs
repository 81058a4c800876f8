//! The labels of pods and namespaces, as kube-state-metrics spells them.

use crate::api::selector::Selector;
use crate::model::pod::Labels;

/// The names that kube-state-metrics gives a label, since and before version 2.
fn exported(key: &str) -> [String; 2] {
    let (mut name, mut after_lower) = (String::from("label_"), false);
    for c in key.chars() {
        name.extend((after_lower && c.is_ascii_uppercase()).then_some('_'));
        name.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
        after_lower = c.is_ascii_lowercase() || c.is_ascii_digit();
    }
    [name, format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))]
}

/// The labels that `selector` asks about, read from those of a series.
pub fn original(selector: &Selector, series: &Labels) -> Labels {
    let value = |key: &str| exported(key).iter().find_map(|name| series.get(name).cloned());
    selector.keys().filter_map(|key| Some((key.clone(), value(key)?))).collect()
}

/// The first of `keys` that is not stored under any of its names.
pub fn first_missing<'a>(
    mut keys: impl Iterator<Item = &'a String>,
    is_stored: impl Fn(&String) -> bool,
) -> Option<&'a String> {
    keys.find(|key| !exported(key).iter().any(&is_stored))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_are_spelt_as_kube_state_metrics_does() {
        assert_eq!(exported("app.kubernetes.io/name")[0], "label_app_kubernetes_io_name");
        assert_eq!(exported("teamName"), ["label_team_name", "label_teamName"]);
    }
}
