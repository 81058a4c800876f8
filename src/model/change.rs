//! A change to the pods, the policies or the node's labels, from the cluster or from files.

use std::sync::Arc;

use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::policy::{Checked, PolicyId};

#[derive(Clone, Debug)]
pub enum Change {
    Pod(Arc<Pod>, Namespace),
    PodGone(Uid),
    Policy(PolicyId, Checked),
    PolicyGone(PolicyId),
    Node(Option<Labels>),
}
