//! Why a pod is neither stuck nor working, and what would settle it.

use super::signs::may_be_errors;
use super::step::Step;
use crate::model::observation::ConnectionState;

const SILENT: &str = "it sends nothing, so a loop cannot be told from a long computation";
const TAKE_A_STACK: &str = "Take a stack of its hottest thread, and restart it by hand if it is stuck.";
const DO_WITHOUT: &str = "If it should never be hot for so long, select it with a policy without onlyIfStuck.";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Doubt {
    NotObserved,
    /// With the cause.
    Unreadable(String),
    HostNetwork,
    TooManySockets,
    OtherContainer,
    #[default]
    TooSoon,
    Silent(Inspector),
    NeverAnswered,
    ClientsLeave,
    UnusualAnswerSize,
    Unexplained,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Inspector {
    Off,
    Failed,
    Looked,
}

impl Doubt {
    /// That of a step with no sign of either kind.
    pub fn of(step: &Step) -> Doubt {
        let has_unused_queue =
            step.after.listeners.iter().any(|it| it.queue > 0 && !step.used_listeners.contains(it.id));
        if has_unused_queue {
            Doubt::NeverAnswered
        } else if step.after.inbound().any(|it| it.state == ConnectionState::Abandoned) || step.at_heat_start.reset > 0
        {
            Doubt::ClientsLeave
        } else if step.is_silent() {
            Doubt::Silent(match &step.after.inspection {
                None => Inspector::Off,
                Some(inspection) if inspection.failure.is_some() => Inspector::Failed,
                Some(_) => Inspector::Looked,
            })
        } else if may_be_errors(step) {
            Doubt::UnusualAnswerSize
        } else {
            Doubt::Unexplained
        }
    }

    /// The sentence that follows "unknown, as", and the advice.
    pub fn words(&self) -> (&str, &'static str) {
        match self {
            Doubt::NotObserved => ("its threads and its sockets have not been read lately", TAKE_A_STACK),
            Doubt::Unreadable(cause) => (cause, "See \"Why a diagnosis is unknown\" in the manual."),
            Doubt::HostNetwork => ("it uses the host's network, where its traffic cannot be told apart", DO_WITHOUT),
            Doubt::TooManySockets => ("it has too many sockets to read", DO_WITHOUT),
            Doubt::OtherContainer => {
                ("its hottest thread is in a container that this check does not measure", TAKE_A_STACK)
            }
            Doubt::TooSoon => ("it has not been hot for long enough to tell", "Wait."),
            Doubt::Silent(Inspector::Off) => (
                SILENT,
                "Turn on the inspector, which can often tell. If it should never be hot for so long, select it with a \
                 policy without onlyIfStuck.",
            ),
            Doubt::Silent(Inspector::Failed) => {
                (SILENT, "The inspector could often tell. Fix what keeps it from looking.")
            }
            Doubt::Silent(Inspector::Looked) => {
                ("it sends nothing, and the inspector cannot rule out that it computes or polls", DO_WITHOUT)
            }
            Doubt::NeverAnswered => (
                "clients wait, but it has never been seen to accept one, so it may still be starting",
                "If it should have started by now, give it a startup probe, which restarts it.",
            ),
            Doubt::ClientsLeave => (
                "some of its clients have given up, as they also do under overload",
                "If it has more requests than usual, add replicas. If not, take a stack of its hottest thread.",
            ),
            Doubt::UnusualAnswerSize => (
                "what it sends is not of the usual size, so it may be errors or heartbeats",
                "Check what its clients get. If that is only errors, restart it by hand.",
            ),
            Doubt::Unexplained => ("it still sends, but that does not explain its CPU use", TAKE_A_STACK),
        }
    }
}
