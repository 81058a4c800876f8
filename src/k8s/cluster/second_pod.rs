//! Whether a Deployment can run a second pod beside the old one.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, PersistentVolumeClaim};
use serde::Deserialize;
use serde_json::Value;

use super::deployments::with_advice;
use super::kube_cluster::KubeCluster;
use crate::model::pod::{Pod, Workload};
use crate::objects::meta::Object;
use crate::remediate::ApiError;

/// Kinds of volume in a pod's own spec that are a disk, which only one node can attach for writing.
const DISKS: [&str; 13] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "fc",
    "flocker",
    "gcePersistentDisk",
    "iscsi",
    "photonPersistentDisk",
    "portworxVolume",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodSpec {
    host_network: bool,
    containers: Vec<ContainerPortsAndMounts>,
    init_containers: Vec<ContainerPortsAndMounts>,
    volumes: Vec<BTreeMap<String, Value>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ContainerPortsAndMounts {
    ports: Vec<core::ContainerPort>,
    volume_mounts: Vec<core::VolumeMount>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct AccessModes {
    access_modes: Vec<String>,
}

impl PodSpec {
    fn obstacle(&self) -> Option<String> {
        let containers = || self.containers.iter().chain(&self.init_containers);
        let mut host_ports = containers().flat_map(|container| &container.ports).filter_map(|port| port.host_port);
        if let Some(port) = host_ports.find(|port| *port > 0) {
            return Some(format!("it uses the hostPort {port}"));
        }
        if self.host_network {
            return Some("it uses the node's network, where a second pod would take the same ports".into());
        }
        self.volumes.iter().find_map(|volume| {
            if let Some(kind) = DISKS.iter().find(|kind| volume.contains_key(**kind)) {
                return Some(format!("it mounts a volume of the kind {kind}, which only one node may mount"));
            }
            let name = volume.get("name")?.as_str().filter(|_| volume.contains_key("hostPath"))?;
            let mut mounts = containers().flat_map(|container| &container.volume_mounts);
            let is_writable = mounts.any(|mount| mount.name == name && mount.read_only != Some(true));
            is_writable.then(|| format!("it can write to the hostPath volume {name}"))
        })
    }

    fn claims(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| volume.get("persistentVolumeClaim")?["claimName"].as_str())
    }
}

fn strategy_obstacle(strategy: &Value) -> Option<&'static str> {
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    if strategy["type"] == "Recreate" {
        Some("its Deployment has the Recreate strategy")
    } else {
        (surge == 0 || surge == "0%").then_some("its Deployment has maxSurge: 0")
    }
}

/// Why a second pod cannot start, or must not run beside this one.
pub async fn obstacle(cluster: &KubeCluster, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError> {
    let Some(deployment) = cluster.read_deployment(workload).await? else {
        return Ok(Some("its Deployment is gone".into()));
    };
    if let Some(why) = strategy_obstacle(&deployment.spec.strategy).map(String::from).or(deployment.status.full_quota())
    {
        return Ok(Some(why));
    }
    let namespace = Some(pod.namespace.as_str());
    let found = cluster.connection.get::<core::Pod, Object<PodSpec>>(namespace, &pod.name).await?;
    let spec = found.map(|pod| pod.spec).unwrap_or_default();
    if let Some(why) = spec.obstacle() {
        return Ok(Some(why));
    }
    for name in spec.claims() {
        let claim = cluster.connection.get::<PersistentVolumeClaim, Object<AccessModes>>(namespace, name).await;
        let modes = claim.map_err(with_advice)?.map(|claim| claim.spec.access_modes).unwrap_or_default();
        if !modes.iter().any(|mode| mode == "ReadWriteMany") && modes != ["ReadOnlyMany"] {
            return Ok(Some(format!("only one node or pod may mount its PersistentVolumeClaim {name}")));
        }
    }
    Ok(None)
}
