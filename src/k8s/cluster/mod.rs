//! The real cluster, as the guards and the remedies of `remediate` read and change it.

pub mod controllers;
pub mod deployments;
pub mod kube_cluster;
pub mod leases;
pub mod reader;
pub mod removal;
pub mod second_pod;
pub mod swaps;
pub mod sweep;
pub mod updates;
