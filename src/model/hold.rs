//! The fixed set of reasons for which a violating pod is left alone.

use crate::api::units::Seconds;

macro_rules! reasons {
    ($($variant:ident $name:literal $advice:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($variant,)*
        }

        impl Reason {
            /// The word in logs, Events, metrics and `explain`. Reasons that differ only to the queue share one.
            pub fn name(self) -> &'static str {
                match self {
                    $(Reason::$variant => $name,)*
                }
            }

            pub fn is_undiagnosed(self) -> bool {
                self.name() == Reason::Undiagnosed.name()
            }

            fn advice(self) -> &'static str {
                match self {
                    $(Reason::$variant => $advice,)*
                }
            }
        }
    };
}

reasons! {
    StaticPod "static_pod" "Restart it on its node: deleting its mirror pod would not stop it.",
    Terminating "terminating" "Nothing to do: it is already being deleted.",
    Replacing "replacing" "Nothing to do: it goes once its replacement is Ready.",
    Kept "kept" "Debug it now. Delete it when you are done, or give it the ignore annotation to keep it longer.",
    Agent "agent" "Restart the agent by hand, or raise its CPU request.",
    Critical "critical" "Restart it by hand: pods of system-critical priority are never reaped.",
    Ignored "ignored" "Remove the pod's reaper.cpu.limit.check/ignore annotation to allow it.",
    BadAnnotation "bad_annotation" "Correct or remove the annotation.",
    WorkloadIgnored "ignored" "Remove that annotation to allow it.",
    BadWorkloadAnnotation "bad_annotation" "Correct or remove the annotation.",
    ForSeconds "for_seconds" "Wait, or lower that annotation.",
    Suspended "suspended" "Set suspend: false in the policy.",
    Spared "spared" "Take that entry out of the policy's spare list to allow it.",
    OutsideWindow "outside_window" "Wait for a window, or change the policy's activeWindows.",
    Working "working" "It is doing work, so a restart would interrupt that. If it is too slow, run explain on its workload.",
    WorkingIn "working" "Take that function out of the annotation to allow it.",
    Suspect "undiagnosed" "Look at where it runs. Delete it if it is stuck, or name the function in the pod's annotation stuck-in or working-in.",
    SuspectTooBriefly "undiagnosed" "It is reaped after suspectForSeconds. If this is honest work, name the function in its annotation working-in.",
    Undiagnosed "undiagnosed" "Look at its hottest threads, and restart it by hand if it is stuck.",
    Recovered "recovered_before" "Wait, or delete the workload's report to forget its recoveries.",
    Paused "paused" "Delete the ConfigMap cpu-reaper-pause in the agents' namespace to resume.",
    Cooldown "cooldown" "Wait, or lower budget.cooldownSeconds.",
    TurnTaken "cooldown" "Wait, or lower budget.cooldownSeconds.",
    TooManyRemedies "cooldown" "Wait: it goes after one of them.",
    KillLoop "kill_loop" "It keeps coming back after a restart: find what turns the pods hot.",
    NotReady "not_ready" "Find out why the replacement is not Ready, or lower budget.maxCooldownSeconds.",
    NoReplacement "no_replacement" "Find out why a new pod does not turn Ready, or raise replaceTimeoutSeconds.",
    SwapUndone "swap_undone" "Wait: the agent tries again by itself.",
    SwapUnfinished "swap_unfinished" "End the dry run, or delete the pod once its Deployment's replicas are all Ready.",
    HourlyBudget "hourly_budget" "Wait, or raise budget.maxPerHour.",
    Overload "overload" "Many replicas are hot at once. Run explain on the workload to see what it needs.",
    DisruptionBudget "disruption_budget" "Add replicas or relax the PodDisruptionBudget.",
    ConflictingBudgets "conflicting_budgets" "Make at most one PodDisruptionBudget select this pod.",
    Denied "denied" "Check the agent's RBAC and the cluster's admission policies.",
    Unconfirmed "unconfirmed" "Check the API server and the agent's log; the agent retries by itself.",
    DryRun "dry_run" "Set dryRun: false, and run the agent without --dry-run, to enforce.",
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: Reason,
    pub detail: String,
    /// What a person can change.
    pub advice: &'static str,
    /// How long until it lapses, if time alone ends it.
    pub lapses_in: Option<Seconds>,
    /// The UID of the pod that has claimed the workload's turn. The hold is never shared with that pod.
    pub claimed_by: Option<String>,
}

impl Hold {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Hold {
        Hold { reason, detail: detail.into(), advice: reason.advice(), lapses_in: None, claimed_by: None }
    }

    pub fn paused() -> Hold {
        Hold::new(Reason::Paused, "all reaping in the cluster is paused")
    }

    pub fn with_advice(self, advice: &'static str) -> Hold {
        Hold { advice, ..self }
    }

    pub fn lapsing_in(self, seconds: Seconds) -> Hold {
        Hold { lapses_in: Some(seconds), ..self }
    }

    /// Whether to keep showing this hold after an attempt that ended in `next`. If another replica has
    /// only claimed the turn, it will probably be held for the same reason and give the turn back.
    pub fn outlasts(&self, next: &Hold) -> bool {
        next.reason == Reason::TurnTaken && matches!(self.reason, Reason::Overload | Reason::NotReady | Reason::Spared)
    }
}
