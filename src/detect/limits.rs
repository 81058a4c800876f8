//! How much one namespace's policies may ask of a node. Cluster-wide policies do not count.
//!
//! These limits go by the pods that a policy selects, so they apply where selectors are matched. Those in
//! `model/limits.rs` go by a policy's size, and apply before it is stored, as their point is that it is not.

use std::sync::Arc;

use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod};
use crate::model::policy::Policy;

const MAX_POLICIES_PER_POD: usize = 32;
/// A policy has a threshold for each container of each pod that it selects, or two with `thresholdCpu`.
const MAX_THRESHOLDS_PER_NAMESPACE: usize = 16_384;

/// A pod, with the policies that it has been given so far.
type PodWithPolicies<'a> = (Arc<Pod>, Namespace, Vec<&'a Arc<Policy>>);

/// One namespace's pods.
pub struct NamespaceSelection<'a> {
    pub pods: Vec<PodWithPolicies<'a>>,
    thresholds: usize,
}

impl<'a> NamespaceSelection<'a> {
    pub fn new(pods: impl Iterator<Item = (Arc<Pod>, Namespace)>) -> NamespaceSelection<'a> {
        NamespaceSelection { pods: pods.map(|(pod, namespace)| (pod, namespace, Vec::new())).collect(), thresholds: 0 }
    }

    /// Gives the policy to every pod that it selects, or to none.
    pub fn add(&mut self, policy: &'a Arc<Policy>, node: Option<&Labels>) -> Result<(), String> {
        let (mut selected, mut thresholds) = (Vec::new(), self.thresholds);
        for (pod, _, policies) in
            self.pods.iter_mut().filter(|(pod, namespace, _)| policy.selects(pod, namespace, node))
        {
            let name = &pod.name;
            if policies.len() == MAX_POLICIES_PER_POD {
                return Err(format!(
                    "it selects the pod {name}, which {MAX_POLICIES_PER_POD} older policies of this namespace select \
                     already; that is the limit"
                ));
            }
            thresholds += pod.containers.len() * if policy.threshold_cpu.is_some() { 2 } else { 1 };
            if thresholds > MAX_THRESHOLDS_PER_NAMESPACE {
                return Err(format!(
                    "with the pod {name}, this namespace's policies would pass the limit of \
                     {MAX_THRESHOLDS_PER_NAMESPACE} thresholds on one node; a policy has one for each container of \
                     each pod that it selects, or two with thresholdCpu"
                ));
            }
            selected.push(policies);
        }
        selected.into_iter().for_each(|policies| policies.push(policy));
        self.thresholds = thresholds;
        Ok(())
    }
}
