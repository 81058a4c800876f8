//! A container that restarted while it was hot.

use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::api::report::Restart;
use crate::cli::output::Diagnoses;

pub fn paragraph(
    Restart { time, pod, node, container, exit, evidence }: &Restart,
    diagnoses: &mut Diagnoses,
) -> Vec<String> {
    let (diagnosis, location) =
        (evidence.diagnosis.as_ref(), evidence.diagnosis.as_ref().and_then(Diagnosis::location));
    let advice = match location {
        _ if diagnosis.is_some_and(|it| it.verdict == Verdict::Working) => {
            "It was working. If a probe failed, it needs more CPU or a longer timeout for that probe."
        }
        Some(_) => "Nothing is left to do for the pod. Give the stack to the code's owner.",
        None => "No location was found. That needs the inspector, and about 10s in which the container is hot.",
    };
    let place = location.map(|location| format!(" in {location}")).unwrap_or_default();
    let heading = format!("Container {container} of pod {pod} restarted while hot{place}, at {time} on node {node}.");
    let lines = [heading, format!("  Exit:    {exit}."), format!("  Advice:  {advice}")];
    lines.into_iter().chain(diagnoses.with_evidence(evidence)).collect()
}
