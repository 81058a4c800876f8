//! How an attempt ends. Guards, remedies and the API server's answers all give this one type.

use derive_more::From;

use super::cluster::error::ApiError;
use super::cluster::store::HotMarker;
use crate::model::hold::Hold;
use crate::model::units::ServerTime;

#[derive(Clone, Debug, PartialEq, From)]
pub enum Ending {
    Reaped {
        at: ServerTime,
        /// For the evidence: how it was done, if there is more to say than the action's name.
        summary: Option<String>,
    },
    /// A dry run has reported this pod already.
    AlreadyReported,
    /// The pod was marked as a hot replica, and the other nodes now get time to mark theirs.
    Marked(HotMarker),
    /// A guard said no.
    #[from(Hold, ApiError)]
    Held(Hold),
    /// The pod or the policy has changed or gone since the verdict.
    Stale,
    /// The API server said no.
    Refused(Hold),
    /// A webhook said no, and may be moving the workload itself, as KubeVirt does with a virtual machine.
    TakenOver(Hold),
    /// The request went wrong, and certainly had no effect.
    Failed(Hold),
    /// The request got no answer. It may have taken effect, or may still take effect until it times out.
    Unknown(Hold),
    /// Someone else removed the pod while its remedy was under way.
    Lost,
    /// The remedy had begun, and was undone.
    Undone {
        cause: Hold,
        /// The wait that follows, which is known once the claim is closed.
        wait: Option<Box<Hold>>,
    },
}

impl Ending {
    /// Why the pod stays, if a guard or the API server gave a reason.
    pub fn hold(&self) -> Option<&Hold> {
        use Ending::*;
        match self {
            Held(hold) | Refused(hold) | TakenOver(hold) | Failed(hold) | Unknown(hold) => Some(hold),
            Undone { cause, wait } => wait.as_deref().or(Some(cause)),
            _ => None,
        }
    }
}
