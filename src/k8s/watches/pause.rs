//! Follows the pause switch, for the status and the metrics. An attempt does not rely on this, but reads it afresh.

use k8s_openapi::api::core::v1::ConfigMap;

use super::watch::{Watch, WatchEvent};
use super::watch_service::Timeouts;
use crate::feed::Feed;
use crate::k8s::cluster::kube_cluster::{KubeCluster, PAUSE};
use crate::k8s::writes::writer::DecisionWriter;
use crate::objects::meta::Object;

/// Never returns.
pub async fn follow_pause(cluster: &KubeCluster, feed: &Feed, writer: &DecisionWriter<'_>) {
    let mut exists = false;
    let on = |seen: WatchEvent<Object>| {
        match seen {
            WatchEvent::Listing => return exists = false,
            WatchEvent::Watching => return,
            WatchEvent::Put(_) => exists = true,
            WatchEvent::Gone(_) => exists = false,
            WatchEvent::Listed => {}
        }
        if feed.paused.replace(exists) != exists {
            tracing::info!("reaping is {}", if exists { "paused" } else { "resumed" });
            writer.statuses.update_timers(|timers| timers.set_paused(exists));
        }
    };
    // An agent that is not allowed to watch the pause switch still reads the switch before it acts, so the agent counts
    // as ready.
    feed.sources.healthy("pause");
    let watch = Watch {
        source: "pause",
        namespace: Some(&cluster.namespace),
        fields: Some(format!("metadata.name={PAUSE}")),
        missing: "the server has no ConfigMaps",
        timeouts: Timeouts::LONG,
        optional: true,
    };
    watch.run::<ConfigMap, _>(&cluster.connection, feed, on).await;
}
