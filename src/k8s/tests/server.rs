//! A mock API server with one hot pod of a Deployment of three. It stores Leases, and notes every request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use kube::client::Body;
use serde_json::{Value, json};

use crate::api::evidence::Evidence;
use crate::fixtures::{EPOCH, arrival, at};
use crate::k8s::requests::transport::Transport;
use crate::k8s::{ApiConnection, KubeCluster};
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::Reason;
use crate::objects::pod::PodObject;
use crate::objects::policy::PolicyObject;
use crate::remediate::RemediationQueue;
use crate::remediate::run_task;

pub const POD: &str = "/api/v1/namespaces/shop/pods/web-5d8f-0";
pub const PODS: &str = "/api/v1/namespaces/shop/pods";
pub const POLICY: &str = "/apis/reaper.cpu.limit.check/v1alpha1/namespaces/shop/cpureaperpolicies/hot";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/shop/deployments/web";
pub const REPLICA_SET: &str = "/apis/apps/v1/namespaces/shop/replicasets/web-5d8f";
pub const PAUSE: &str = "/api/v1/namespaces/agents/configmaps/cpu-reaper-pause";
pub const NODE: &str = "/api/v1/nodes/node";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/agents/leases";
pub const TURNS: &str = "turns-shop-deployment-web-5ff1d849c806608e";
pub const HOURLY: &str = "hourly-shop-hot-9c282d0e9cb24686";
pub const HOT: &str = "hot-shop-deployment-web-hot-d1e23ebde7daf14b";
pub const STATE: &str = "reaper.cpu.limit.check/state";

#[derive(Clone, Debug)]
pub struct Sent {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Value,
}

impl Sent {
    pub fn is_removal(&self) -> bool {
        self.path.ends_with("/eviction") || self.method == "DELETE" && self.path == POD
    }

    pub fn writes(&self, lease: &str) -> bool {
        self.method != "GET" && (self.body["metadata"]["name"] == lease || self.path.ends_with(lease))
    }
}

pub enum Answer {
    Json(u16, Value),
    /// With `Retry-After: 7`.
    Text(u16, &'static str),
    /// A watch that gives these events, and then stays silent.
    Events(Vec<Value>),
    Never,
}

pub fn status(code: u16, message: &str) -> Answer {
    Answer::Json(code, json!({"kind": "Status", "code": code, "message": message}))
}

pub fn pod(index: u32) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d8f", "controller": true});
    json!({
        "metadata": {"name": format!("web-5d8f-{index}"), "namespace": "shop", "uid": format!("uid-{index}"), "resourceVersion": "7", "labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"nodeName": "node", "containers": [{"name": "app", "resources": {"limits": {"cpu": "100m"}}}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

type Intercept = Box<dyn FnMut(&Sent, &mut BTreeMap<String, Value>) -> Option<Answer>>;

pub struct Server {
    /// By path.
    pub objects: RefCell<BTreeMap<String, Value>>,
    pub sent: RefCell<Vec<Sent>>,
    intercept: RefCell<Intercept>,
    /// What the sampler says when asked just before the request.
    pub still_hot: bool,
    /// Whether the agent runs with `--dry-run`.
    pub dry_run: bool,
}

impl Server {
    pub fn new(mut spec: Value) -> Server {
        spec["podSelector"] = json!({"matchLabels": {"app": "web"}});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true});
        let objects = [
            (POD, pod(0)),
            (PODS, json!({"metadata": {"resourceVersion": "9"}, "items": [pod(0), pod(1), pod(2)]})),
            (POLICY, json!({"metadata": {"name": "hot", "namespace": "shop", "uid": "hot"}, "spec": spec})),
            (NODE, json!({"metadata": {"labels": {"pool": "web"}}})),
            (
                REPLICA_SET,
                json!({"metadata": {"ownerReferences": [deployment]}, "spec": {"selector": {"matchLabels": {"app": "web", "pod-template-hash": "5d8f"}}}}),
            ),
            (DEPLOYMENT, json!({"status": {"replicas": 3, "readyReplicas": 3}})),
        ];
        let objects = RefCell::new(objects.map(|(path, object)| (path.into(), object)).into());
        Server {
            objects,
            sent: RefCell::default(),
            intercept: RefCell::new(Box::new(|_, _| None)),
            still_hot: true,
            dry_run: false,
        }
    }

    /// Sees each request first. It may change the objects, or answer in the server's place.
    pub fn intercept(
        self,
        intercept: impl FnMut(&Sent, &mut BTreeMap<String, Value>) -> Option<Answer> + 'static,
    ) -> Server {
        Server { intercept: RefCell::new(Box::new(intercept)), ..self }
    }

    pub fn with(self, path: &str, pointer: &str, value: Value) -> Server {
        *self.objects.borrow_mut().entry(path.into()).or_default().pointer_mut(pointer).unwrap() = value;
        self
    }

    pub fn with_annotation(self, path: &str, key: &str, value: &str) -> Server {
        self.objects.borrow_mut().entry(path.into()).or_default()["metadata"]["annotations"][key] = json!(value);
        self
    }

    pub fn with_lease(self, name: &str, annotations: Value) -> Server {
        let lease = json!({"metadata": {"name": name, "resourceVersion": "1", "annotations": annotations}});
        self.with(&format!("{LEASES}/{name}"), "", lease)
    }

    /// What a Lease stores; null if there is none.
    pub fn state(&self, lease: &str) -> Value {
        let objects = self.objects.borrow();
        let text = objects
            .get(&format!("{LEASES}/{lease}"))
            .and_then(|lease| lease["metadata"]["annotations"][STATE].as_str());
        text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }

    pub fn count(&self, wanted: impl Fn(&Sent) -> bool) -> usize {
        self.sent.borrow().iter().filter(|sent| wanted(sent)).count()
    }

    fn answer(&self, sent: &Sent) -> Answer {
        let objects = &mut *self.objects.borrow_mut();
        if let Some(answer) = self.intercept.borrow_mut()(sent, objects) {
            return answer;
        }
        let created = format!("{}/{}", sent.path, sent.body["metadata"]["name"].as_str().unwrap_or_default());
        let path = if sent.method == "POST" { &created } else { &sent.path };
        match (sent.method.as_str(), objects.get(path).cloned()) {
            _ if sent.is_removal() => status(201, ""),
            _ if sent.path.ends_with("/selfsubjectaccessreviews") => {
                Answer::Json(201, json!({"status": {"allowed": true}}))
            }
            ("GET" | "PATCH", Some(object)) => Answer::Json(200, object),
            ("DELETE", Some(_)) => Answer::Json(200, objects.remove(path).unwrap()),
            ("POST", Some(_)) => status(409, "already exists"),
            ("POST", None) | ("PUT", Some(_)) => {
                let mut object = sent.body.clone();
                object["metadata"]["resourceVersion"] = json!(self.sent.borrow().len().to_string());
                objects.insert(path.clone(), object.clone());
                Answer::Json(201, object)
            }
            _ => status(404, "not found"),
        }
    }

    pub async fn run<T>(&self, work: impl AsyncFnOnce(&KubeCluster) -> T) -> T {
        let (service, mut handle) = tower_test::mock::pair::<Request<Body>, Response<UnsyncBoxBody<_, kube::Error>>>();
        let connection = ApiConnection::over(Transport::over(kube::Client::new(service, "agents")));
        let cluster = KubeCluster::new(connection, "node".into(), None);
        let serve = async {
            let mut unanswered = Vec::new();
            while let Some((request, reply)) = handle.next_request().await {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let (path, query) = (head.uri.path().into(), head.uri.query().unwrap_or_default().into());
                let sent = Sent { method: head.method.to_string(), path, query, body };
                self.sent.borrow_mut().push(sent.clone());
                let date =
                    jiff::fmt::rfc2822::to_string(&at(Duration::ZERO).wall.to_zoned(jiff::tz::TimeZone::UTC)).unwrap();
                let head = |code| Response::builder().status(code).header("Date", &date);
                let whole = |text: String| Body::from(text.into_bytes()).boxed_unsync();
                let response = match self.answer(&sent) {
                    Answer::Json(code, json) => head(code).body(whole(json.to_string())),
                    Answer::Text(code, text) => head(code).header("Retry-After", "7").body(whole(text.into())),
                    Answer::Events(events) => {
                        let lines =
                            events.into_iter().map(|event| Ok(hyper::body::Frame::data(format!("{event}\n").into())));
                        head(200).body(
                            StreamBody::new(futures::stream::iter(lines).chain(futures::stream::pending()))
                                .boxed_unsync(),
                        )
                    }
                    Answer::Never => {
                        unanswered.push(reply);
                        continue;
                    }
                };
                reply.send_response(response.unwrap());
            }
        };
        tokio::select! {
            result = work(&cluster) => result,
            () = serve => panic!("the client went away"),
        }
    }

    pub fn candidate(&self) -> Candidate {
        let objects = self.objects.borrow();
        let pod = serde_json::from_value::<PodObject>(objects[POD].clone()).unwrap().into_pod();
        let policy = serde_json::from_value::<PolicyObject>(objects[POLICY].clone()).unwrap().check().unwrap();
        Candidate {
            pod: Arc::new(pod),
            policy,
            violating: true,
            ending: None,
            is_also_enforced: false,
            evidence: Evidence { duration_seconds: 60, ..Evidence::default() },
        }
    }

    /// Runs the queue's tasks for the pod until none is due, at each of these seconds.
    pub async fn attempts(&self, seconds: &[u64]) -> Vec<Decision> {
        let candidates = [self.candidate()];
        let (mut queue, mut decisions) = (RemediationQueue::new(self.dry_run, Duration::from_secs(1)), Vec::new());
        queue.swapped.apply(&arrival(candidates[0].pod.clone()));
        self.run(async |cluster| {
            let began = tokio::time::Instant::now();
            for now in seconds.iter().map(|second| at(Duration::from_secs(*second))) {
                tokio::time::sleep_until(began + now.mono).await;
                loop {
                    let step = queue.step(&candidates, now);
                    decisions.extend(step.decisions);
                    let Some(task) = step.tasks.into_iter().next() else { break };
                    queue.finish(run_task(cluster, task, &|_| self.still_hot).await, now);
                }
            }
        })
        .await;
        decisions
    }

    /// The decisions of the first attempt, in words.
    pub async fn attempt(&self) -> String {
        words(&self.attempts(&[0]).await)
    }
}

pub fn words(decisions: &[Decision]) -> String {
    let word = |decision: &Decision| match &decision.outcome {
        Outcome::Held(hold) => Reason::name(hold.reason),
        Outcome::SwapUndone(_) => "undone",
        _ => decision.result().unwrap().name(),
    };
    decisions.iter().map(word).collect::<Vec<_>>().join(", ")
}

/// A workload's Lease whose `field` is a reap of another pod, `ago` seconds ago.
pub fn reaped(field: &str, ago: i64) -> Value {
    let record = json!({"pod": "old", "uid": "old", "policy": "hot", "at": EPOCH - ago, "ready": 3, "cooldown": 60, "ceiling": 3600, "strikes": 0, "since": EPOCH - ago});
    json!({STATE: json!({"version": 1, field: record}).to_string()})
}
