//! How the page puts things into words. On it, `m` means millicores and never minutes.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Captures, Regex};

use crate::api::evidence::{Evidence, THRESHOLD_CPU};
use crate::replay::findings::WorkloadName;
use crate::replay::namespaces::EVERY_NAMESPACE;
use crate::text::{first_few, printable, span, truncate};

/// It keeps the page under 5 MB.
const MAX_TEXT_BYTES: usize = 700;

/// The template escapes markup. This spells out what would reorder or hide the text around it.
pub fn text(outside: &str) -> String {
    let more = if outside.len() > MAX_TEXT_BYTES { "…" } else { "" };
    printable(truncate(outside, MAX_TEXT_BYTES)) + more
}

/// A first word that may be a field's name, such as `forSeconds`, keeps its spelling.
fn capitalized(mut phrase: String) -> String {
    if phrase.split(' ').next().is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())) {
        phrase.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    }
    phrase
}

/// For a phrase that was made for a terminal too, and has no amount of CPU in it.
pub fn sentence(phrase: &str) -> String {
    spell_durations(&verbatim_sentence(phrase))
}

/// For a phrase in which `900m` is an amount of CPU.
pub fn verbatim_sentence(phrase: &str) -> String {
    capitalized(text(phrase.trim_end_matches('.')) + ".")
}

/// Turns each word such as `2m5s` into `2 min 5 s`.
fn spell_durations(phrase: &str) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\(?)(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?([).,;:]*)$").expect("the pattern is valid")
    });
    let spell = |found: &Captures| {
        let parts = [(2, "h"), (3, "min"), (4, "s")].into_iter();
        let parts = parts.filter_map(|(group, unit)| Some(format!("{}\u{a0}{unit}", found.get(group)?.as_str())));
        format!("{}{}{}", &found[1], Vec::from_iter(parts).join("\u{a0}"), &found[5])
    };
    Vec::from_iter(phrase.split(' ').map(|word| WORD.replace(word, spell))).join(" ")
}

pub fn duration(seconds: f64) -> String {
    spell_durations(&span(seconds))
}

pub fn time(at: &Timestamp) -> String {
    at.strftime("%-d %b %Y, %H:%M:%S UTC").to_string()
}

pub fn title(name: &WorkloadName) -> String {
    text(&format!("{}/{}", name.namespace, name.workload))
}

/// From a policy's `NAMESPACE/NAME`, `*/NAME` or `cluster/NAME`.
pub fn policy_title(id: &str) -> String {
    match id.split_once('/') {
        Some((EVERY_NAMESPACE, name)) => text(&format!("{name} in every namespace")),
        _ => text(id),
    }
}

/// A hold's reason, from its name in logs and metrics.
pub fn reason(name: &str) -> String {
    match name {
        "not_ready" => "replacement not ready".into(),
        "outside_window" => "outside the active windows".into(),
        _ => name.replace('_', " "),
    }
}

/// What an episode measures: these containers, or the pod if there are none.
pub fn subject(containers: &[String]) -> String {
    match containers {
        [] => "the pod".into(),
        [only] => format!("container {}", text(only)),
        several => format!("containers {}", text(&first_few(several))),
    }
}

/// `containers` are as for [`subject`].
pub fn usage(evidence: &Evidence, containers: &[String]) -> String {
    let Evidence { usage_millicores: used, basis_millicores: basis, usage_percent, throttled_percent, .. } = evidence;
    let against = match evidence.basis_source.as_str() {
        THRESHOLD_CPU => format!("the policy's threshold of {basis}m"),
        "request" | "pod_request" => format!("its request of {basis}m"),
        "mixed" => format!("its limits and requests of {basis}m"),
        _ => format!("its limit of {basis}m"),
    };
    let counted = match (evidence.starved_millicores, evidence.measured_percent) {
        (Some(starved), _) => format!("With up to {starved}m more that it waited for on a full node, that counts as"),
        (None, Some(_)) => "With the allowance for throttling, that counts as".into(),
        (None, None) => "That is".into(),
    };
    let length = duration(evidence.duration_seconds as f64);
    let subject = capitalized(subject(containers));
    let hottest = evidence.hottest_container.iter().filter(|_| containers.len() != 1);
    let hottest = hottest.map(|name| format!(" The hottest container was {}.", text(name)));
    format!(
        "{subject} used {used}m for {length}. {counted} {usage_percent}% of {against}. It was throttled in {throttled_percent}% of periods.{}",
        String::from_iter(hottest)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_spelt_out_and_names_are_left_alone() {
        let spelt = sentence("web-5m and 5m/api waited (2m5s), then 3h10m,  and 1m").replace('\u{a0}', " ");
        assert_eq!(spelt, "web-5m and 5m/api waited (2 min 5 s), then 3 h 10 min,  and 1 min.");
    }
}
