//! The switch that stops all reaping.

use super::log::logged;
use crate::model::hold::Hold;
use crate::remediate::cluster::reader::ClusterReader;

pub async fn not_paused(cluster: &dyn ClusterReader) -> Result<(), Hold> {
    logged("pause", if cluster.paused().await? { Err(Hold::paused()) } else { Ok(()) })
}
