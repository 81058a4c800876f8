//! A fake node: a cgroup tree whose counters advance, and a manifest of its pods.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Shares of a 100m limit. Hot is well over, so that a test's timing decides nothing.
pub const HOT: f64 = 2.0;
pub const CALM: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The v1 mounts of the usage and of the quota. None on v2.
    pub v1: Option<(&'static str, &'static str)>,
    /// With `{uid}` or `{u_id}`.
    pub pod: &'static str,
    /// With `{pod}` and `{id}`. Empty if containers have no cgroup.
    pub container: &'static str,
}

pub const PLAIN: Layout = Layout { v1: None, pod: "kubepods/burstable/pod{uid}", container: "{pod}/{id}" };

struct Counter {
    load: f64,
    used: f64,
    since: Instant,
}

type Counters = Mutex<BTreeMap<String, Counter>>;

pub struct Node {
    folder: tempfile::TempDir,
    layout: Layout,
    counters: Arc<Counters>,
}

pub fn uid(name: &str) -> String {
    format!("0a1b2c3d-1111-4222-8333-{:0>12}", name.bytes().take(6).map(|byte| format!("{byte:x}")).collect::<String>())
}

pub fn id(name: &str) -> String {
    format!("{:f<64}", name.bytes().map(|byte| format!("{byte:x}")).collect::<String>())
}

pub fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "shop", "uid": uid(name), "labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "100m"}}}]},
        "status": {"containerStatuses": [{"name": "app", "containerID": format!("containerd://{}", id(name)), "state": {"running": {}}}]},
    })
}

/// Selects every pod, over one second, unless `changes` say otherwise.
pub fn policy(changes: Value) -> Value {
    let mut spec = json!({"podSelector": {}, "forSeconds": 1, "checkIntervalSeconds": 1});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"apiVersion": "reaper.cpu.limit.check/v1alpha1", "kind": "CpuReaperPolicy", "metadata": {"name": "hot", "namespace": "shop"}, "spec": spec})
}

/// By rename, so that no reader sees half. A test may have put something else in the way.
fn replace(path: &Path, text: &str) {
    let draft = path.with_extension("draft");
    let _ = fs::write(&draft, text).and_then(|()| fs::rename(draft, path));
}

fn drive(root: &Path, layout: Layout, counters: &Weak<Counters>) {
    while let Some(counters) = counters.upgrade() {
        for (folder, counter) in counters.lock().unwrap().iter_mut() {
            counter.used +=
                std::mem::replace(&mut counter.since, Instant::now()).elapsed().as_secs_f64() * counter.load * 0.1;
            write_usage(root, layout, folder, counter.used);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn write_usage(root: &Path, layout: Layout, folder: &str, seconds: f64) {
    let nanos = (seconds * 1e9) as u64;
    match layout.v1 {
        Some((usage, _)) => replace(&root.join(usage).join(folder).join("cpuacct.usage"), &format!("{nanos}\n")),
        None => replace(
            &root.join(folder).join("cpu.stat"),
            &format!("usage_usec {}\nnr_periods 0\nnr_throttled 0\n", nanos / 1000),
        ),
    }
}

impl Node {
    pub fn new(layout: Layout) -> Node {
        let node = Node { folder: tempfile::tempdir().unwrap(), layout, counters: Arc::default() };
        let (root, counters) = (node.root(), Arc::downgrade(&node.counters));
        fs::create_dir_all(root.join(layout.v1.map_or("", |(usage, _)| usage))).unwrap();
        if layout.v1.is_none() {
            fs::write(root.join("cgroup.controllers"), "cpu\n").unwrap();
        }
        std::thread::spawn(move || drive(&root, layout, &counters));
        node
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn root(&self) -> PathBuf {
        self.path("cgroup")
    }

    pub fn pod_folder(&self, name: &str) -> String {
        self.layout.pod.replace("{uid}", &uid(name)).replace("{u_id}", &uid(name).replace('-', "_"))
    }

    pub fn container_folder(&self, name: &str) -> String {
        self.layout.container.replace("{pod}", &self.pod_folder(name)).replace("{id}", &id(name))
    }

    /// Makes a cgroup with a 100m quota, or sets its counter back to the start.
    pub fn cgroup(&self, folder: &str, load: f64) {
        let mut counters = self.counters.lock().unwrap();
        let (usage, cpu) = self.layout.v1.unwrap_or(("", ""));
        let [usage, cpu] = [usage, cpu].map(|mount| self.root().join(mount).join(folder));
        [&usage, &cpu].into_iter().for_each(|path| fs::create_dir_all(path).unwrap());
        let files: &[_] = match self.layout.v1 {
            Some(_) => {
                &[("cpu.cfs_quota_us", "10000\n"), ("cpu.cfs_period_us", "100000\n"), ("cpu.stat", "nr_periods 0\n")]
            }
            None => &[("cpu.max", "10000 100000\n")],
        };
        files.iter().for_each(|(file, text)| replace(&cpu.join(file), text));
        write_usage(&self.root(), self.layout, folder, 0.001);
        counters.insert(folder.into(), Counter { load, used: 0.001, since: Instant::now() });
    }

    pub fn set_load(&self, folder: &str, load: f64) {
        self.counters.lock().unwrap().get_mut(folder).unwrap().load = load;
    }

    /// Stops a cgroup's counter, and gives its folder to the test.
    pub fn release(&self, folder: &str) -> PathBuf {
        self.counters.lock().unwrap().remove(folder);
        self.root().join(folder)
    }

    pub fn start(&self, name: &str, load: f64) -> Value {
        let inside = self.layout.container.is_empty() || self.layout.container.starts_with("{pod}");
        self.cgroup(&self.pod_folder(name), if inside { load } else { 0.0 });
        if !self.layout.container.is_empty() {
            self.cgroup(&self.container_folder(name), load);
        }
        pod(name)
    }

    pub fn write(&self, name: &str, objects: &[Value]) -> PathBuf {
        replace(&self.path(name), &json!({"kind": "List", "items": objects}).to_string());
        self.path(name)
    }
}
