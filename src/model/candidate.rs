//! What detection hands to remediation.

use std::sync::Arc;

use crate::api::evidence::Evidence;
use crate::model::pod::{Pod, Uid};
use crate::model::policy::Policy;

/// A pod that has been over a policy's threshold for long enough to matter to the guards.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub violating: bool,
    pub evidence: Evidence,
}

/// A pod's UID and a policy's.
pub type CandidateKey = (Uid, Uid);

impl Candidate {
    pub fn key(&self) -> CandidateKey {
        (self.pod.uid.clone(), self.policy.uid.clone())
    }
}
