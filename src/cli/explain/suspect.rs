//! The two commands with which a suspect's owner can say what it is.

use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::model::function_names::function_of;
use crate::model::pod::{STUCK_IN_ANNOTATION, WORKING_IN_ANNOTATION};

/// None unless it is a suspect whose function is known.
pub fn commands(namespace: &str, pod: &str, diagnosis: &Diagnosis) -> Option<Vec<String>> {
    let function = function_of(diagnosis.location().filter(|_| diagnosis.verdict == Verdict::Suspect)?);
    if has_no_name(function) {
        return Some(vec!["This function has no name of its own. For the annotations stuck-in and working-in, use one of its callers.".into()]);
    }
    // The name comes from a tenant's program, and the command is pasted into a shell.
    let quoted = function.replace('\'', r"'\''");
    let annotate = |key: &str| format!("  kubectl annotate -n {namespace} pod/{pod} '{key}={quoted}'");
    Some(vec![
        format!("If {function} should never take this long, mark the pod as stuck:"),
        annotate(STUCK_IN_ANNOTATION),
        "If that is real work, mark the pod as working:".into(),
        annotate(WORKING_IN_ANNOTATION),
        "If the pod already has that annotation, add the function to its list instead.".into(),
        "Put the annotation in the workload's pod template too, so that later pods have it.".into(),
    ])
}

/// Many functions share a name such as `(anonymous)` or `<module>`. A name with a path, as in Rust and C++, is a real one.
fn has_no_name(function: &str) -> bool {
    function.starts_with(['(', '<', '{']) && !function.contains("::")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::stack::StackEvidence;

    #[test]
    fn a_name_that_begins_with_a_bracket_may_be_a_real_one() {
        assert!(["(anonymous)", "<module>", "{closure}"].into_iter().all(has_no_name));
        assert!(!["<Cart as Iterator>::next", "(anonymous namespace)::scan", "total"].into_iter().any(has_no_name));
    }

    #[test]
    fn a_shell_reads_any_function_name_as_text() {
        let name = "a'; echo $(id) `id` \"b";
        let stack = Some(StackEvidence { location: Some(format!("{name} (shop.py:4)")), ..StackEvidence::default() });
        let suspect = Diagnosis { verdict: Verdict::Suspect, stack, ..Diagnosis::default() };
        let command = commands("shop", "web", &suspect).unwrap()[1].replace("kubectl", "printf '%s\\n'");
        let words = std::process::Command::new("sh").args(["-c", &command]).output().unwrap().stdout;
        assert!(String::from_utf8(words).unwrap().ends_with(&format!("\npod/web\n{STUCK_IN_ANNOTATION}={name}\n")));
        assert_eq!(commands("shop", "web", &Diagnosis { verdict: Verdict::Working, ..suspect }), None);
    }
}
