//! A container that restarted while it was hot.

use crate::api::diagnosis::Diagnosis;
use crate::api::report::Restart;
use crate::cli::output::Diagnoses;

pub fn paragraph(
    Restart { time, pod, node, container, exit, evidence }: &Restart,
    diagnoses: &mut Diagnoses,
) -> Vec<String> {
    let (place, advice) = match evidence.diagnosis.as_ref().and_then(Diagnosis::location) {
        Some(location) => {
            (format!(" in {location}"), "The restart has ended this hot period. Give that line to the code's owner.")
        }
        None => (
            String::new(),
            "No location was found. That needs the inspector, and about 10s in which the container is hot.",
        ),
    };
    let heading = format!("Container {container} of pod {pod} restarted while hot{place}, at {time} on node {node}.");
    let lines = [heading, format!("  Exit:    {exit}."), format!("  Advice:  {advice}")];
    lines.into_iter().chain(diagnoses.with_evidence(evidence)).collect()
}
