//! CPU limits and requests, as a spec asks for them and as a status reports them.

use std::collections::BTreeMap;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::units::Cpu;

/// The kernel's least CPU weight. Some kubelets report it as the request of a container that has none.
const LEAST_WEIGHT: Cpu = Cpu::millis(2);

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub limits: Amounts,
    pub requests: Amounts,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Amounts {
    #[serde(default, deserialize_with = "quantity")]
    pub cpu: Option<Cpu>,
    #[serde(flatten, deserialize_with = "has_device")]
    pub has_device: bool,
}

impl Resources {
    /// What holds now, given this spec and its status. The status can lack a value, invent one or keep an old one, and
    /// while `resizing` the spec is only a wish. Where the two differ the higher counts, as that reaps no pod in error.
    pub fn in_effect(self, status: Resources, resizing: bool) -> Resources {
        let limit = status.limits.cpu;
        let request = status.requests.cpu.filter(|cpu| *cpu > LEAST_WEIGHT || self.requests.cpu <= Some(LEAST_WEIGHT));
        // If a limit is wished for, the request must not stand in for it.
        let request =
            request.filter(|cpu| !resizing || *cpu > LEAST_WEIGHT && (limit.is_some() || self.limits.cpu.is_none()));
        let in_effect = |wish: Option<Cpu>, fact: Option<Cpu>| {
            let is_set = if resizing { fact.is_some() } else { wish.is_some() };
            wish.max(fact).filter(|_| is_set)
        };
        let (limit, request) = (in_effect(self.limits.cpu, limit), in_effect(self.requests.cpu, request));
        Resources { limits: Amounts { cpu: limit, ..self.limits }, requests: Amounts { cpu: request, ..self.requests } }
    }
}

/// People leave numbers and booleans unquoted in files.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Zero means none.
fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Cpu>, D::Error> {
    let cpu: Cpu = text(&Value::deserialize(deserializer)?).trim().parse().map_err(D::Error::custom)?;
    Ok((cpu.0 > 0).then_some(cpu))
}

/// Huge pages, or an extended resource such as `nvidia.com/gpu`.
fn has_device<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let names = BTreeMap::<String, IgnoredAny>::deserialize(deserializer)?;
    Ok(names.keys().any(|name| name.starts_with("hugepages-") || name.contains('/')))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::pod::PodObject;

    /// A limit and a request in millicores, where 0 is none.
    fn resources([limit, request]: [u64; 2]) -> Value {
        let amount = |millis| if millis > 0 { json!({"cpu": format!("{millis}m")}) } else { json!({"memory": "1Gi"}) };
        json!({"limits": amount(limit), "requests": amount(request)})
    }

    fn millis(amounts: [Option<Cpu>; 2]) -> [u64; 2] {
        amounts.map(|cpu| cpu.map_or(0, |cpu| cpu.0 / 1000))
    }

    #[test]
    fn the_higher_of_the_spec_and_the_status_counts() {
        let condition = |name, status| json!({"conditions": [{"type": name, "status": status}]});
        for (spec, reported, mut status, expected) in [
            ([500, 100], [200, 50], json!({}), [500, 100]),
            ([200, 50], [500, 100], json!({}), [500, 100]),
            ([500, 100], [200, 50], condition("PodResizeInProgress", "True"), [500, 100]),
            ([200, 50], [500, 100], condition("PodResizeInProgress", "True"), [500, 100]),
            ([0, 0], [0, 2], json!({}), [0, 0]),
            ([0, 2], [0, 2], json!({}), [0, 2]),
            ([0, 500], [0, 2], json!({}), [0, 500]),
            ([0, 500], [100, 500], json!({}), [0, 500]),
            ([500, 100], [0, 0], json!({}), [500, 100]),
            ([500, 100], [0, 100], json!({}), [500, 100]),
            ([500, 100], [0, 0], condition("PodResizePending", "False"), [500, 100]),
            ([500, 100], [0, 0], condition("PodResizePending", "True"), [0, 0]),
            ([500, 100], [0, 300], condition("PodResizeInProgress", "True"), [0, 0]),
            ([0, 100], [1000, 100], condition("PodResizePending", "True"), [1000, 100]),
            ([0, 0], [0, 100], condition("PodResizePending", "True"), [0, 100]),
            ([500, 100], [0, 0], json!({"resize": "Infeasible"}), [0, 0]),
        ] {
            status["containerStatuses"] = json!([{"name": "app", "resources": resources(reported)}]);
            let object =
                json!({"spec": {"containers": [{"name": "app", "resources": resources(spec)}]}, "status": status});
            let app = PodObject::deserialize(&object).unwrap().into_pod().containers.remove(0);
            assert_eq!(millis([app.limit, app.request]), expected, "{object}");
        }
    }

    #[test]
    fn huge_pages_and_extended_resources_are_devices() {
        let has_device = |name: &str| {
            let object = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": 1, name: "1"}}}]}});
            PodObject::deserialize(&object).unwrap().into_pod().has_device
        };
        assert_eq!(["hugepages-2Mi", "nvidia.com/gpu", "memory"].map(has_device), [true, true, false]);
    }

    #[test]
    fn pod_level_resources_are_read_the_same_way() {
        for (spec, reported, expected) in
            [([0, 300], [0, 0], [0, 300]), ([900, 300], [600, 400], [900, 400]), ([0, 0], [600, 2], [0, 0])]
        {
            let object = json!({"spec": {"resources": resources(spec)}, "status": {"resources": resources(reported)}});
            let pod = PodObject::deserialize(&object).unwrap().into_pod();
            assert_eq!(millis([pod.limit, pod.request]), expected, "{object}");
        }
    }
}
