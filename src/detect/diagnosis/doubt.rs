//! Why a pod's verdict is unknown, and what would settle it.

use super::step::ObservedStep;

const LOOK_YOURSELF: &str = "Look at its hottest thread, and restart it by hand if it is stuck.";
const TURN_ON_THE_INSPECTOR: &str = "Turn on the inspector, which sees what its hot thread reads and writes.";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Doubt {
    NotObserved,
    /// With the cause.
    Unreadable(String),
    OtherContainer,
    NoStack,
    #[default]
    TooSoon,
    /// The stack's note says why, if the inspector knows.
    OwnIoNotKnown,
    HostNetwork,
    TooManySockets,
    NeverAnswered,
    NoInspector,
}

impl Doubt {
    /// The doubt about a step that shows neither a sign of being stuck nor a sign of progress.
    pub fn of(step: &ObservedStep) -> Doubt {
        if step.after.inspection.is_some() {
            Doubt::OwnIoNotKnown
        } else if step.pod.host_network {
            Doubt::HostNetwork
        } else if !step.has_sockets() {
            Doubt::TooManySockets
        } else if step.after.listeners.iter().any(|it| it.queue > 0 && !step.used_listeners.contains(it.id)) {
            Doubt::NeverAnswered
        } else {
            Doubt::NoInspector
        }
    }

    /// The sentence that follows "unknown, as", and the advice.
    pub fn words(&self) -> (&str, &'static str) {
        match self {
            Doubt::NotObserved => ("its threads and its sockets have not been read lately", LOOK_YOURSELF),
            Doubt::Unreadable(cause) => (cause, "See \"Why a diagnosis is unknown\" in the manual."),
            Doubt::OtherContainer => {
                ("its hottest thread is in a container that this check does not measure", LOOK_YOURSELF)
            }
            Doubt::NoStack => ("it has the annotation working-in, and no stack shows where it runs", LOOK_YOURSELF),
            Doubt::TooSoon => ("it has not been hot for long enough to tell", "Wait."),
            Doubt::OwnIoNotKnown => {
                ("the inspector has not seen whether its hot thread reads or writes", LOOK_YOURSELF)
            }
            Doubt::HostNetwork => {
                ("it uses the host's network, where its traffic cannot be told apart", TURN_ON_THE_INSPECTOR)
            }
            Doubt::TooManySockets => ("it has too many sockets to read", TURN_ON_THE_INSPECTOR),
            Doubt::NeverAnswered => (
                "clients wait, but it has never been seen to accept one, so it may still be starting",
                "If it should have started by now, give it a startup probe, which restarts it.",
            ),
            Doubt::NoInspector => ("its traffic does not show whether it loops or works", TURN_ON_THE_INSPECTOR),
        }
    }
}
