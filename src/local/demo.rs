//! The demo's fake node: five pods, a policy, and a fake cgroup v2 tree and `/proc` whose counters it drives, and a
//! fake inspector.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::fake_inspector;
use super::fake_proc::FakeProcess;
use crate::api::spec::{API_VERSION, KIND};
use crate::model::pod::IGNORE_ANNOTATION;

pub const FOR_SECONDS: u64 = 10;
/// The second at which two of the pods turn hot. The time before it gives them a calm past.
const TURN: f64 = 9.0;
const PREFIX: &str = "cpu-reaper-demo-";
const LIMIT_MILLIS: u64 = 200;
const PERIOD: Duration = Duration::from_millis(100);

pub struct DemoPod {
    pub name: &'static str,
    pub explanation: &'static str,
    /// The share of its limit that it uses at each second.
    load: fn(f64) -> f64,
    /// The requests that it answers in each second. While that is 0, they wait unread.
    answers: fn(f64) -> f64,
    /// What the inspector finds while it is hot.
    stack: &'static [&'static str],
    ignored: bool,
}

pub const PODS: [DemoPod; 5] = [
    DemoPod {
        name: "calm",
        explanation: "works steadily at about a third of its limit",
        load: |at| 0.33 + 0.08 * at.sin(),
        answers: |_| 30.0,
        stack: &[],
        ignored: false,
    },
    DemoPod {
        name: "spiky",
        explanation: "hits its limit for 6s of every 10",
        load: |at| if at % 10.0 < 6.0 { 1.0 } else { 0.1 },
        answers: |_| 10.0,
        stack: &["resize (images.py:31)", "handle (shop.py:18)"],
        ignored: false,
    },
    DemoPod {
        name: "runaway",
        explanation: "falls into a busy loop after 9s, and stops answering",
        load: |at| if at < TURN { 0.2 } else { 1.0 },
        answers: |at| if at < TURN { 20.0 } else { 0.0 },
        stack: &["validate_email (shop.py:4)", "sign_up (shop.py:11)", "handle (shop.py:18)"],
        ignored: false,
    },
    DemoPod {
        name: "busy",
        explanation: "gets five times its usual requests after 9s, and answers them",
        load: |at| if at < TURN { 0.2 } else { 1.0 },
        answers: |at| if at < TURN { 20.0 } else { 100.0 },
        stack: &["render (pages.py:52)", "handle (shop.py:18)"],
        ignored: false,
    },
    DemoPod {
        name: "protected",
        explanation: "is a busy loop too, but annotated to be ignored",
        load: |_| 1.0,
        answers: |_| 0.0,
        stack: &["main (burn.py:2)"],
        ignored: true,
    },
];

#[derive(Clone, Copy, Default)]
struct FakeCounters {
    used: Duration,
    throttled: Duration,
    answers: f64,
}

pub struct FakeNode {
    folder: TempDir,
    counters: [FakeCounters; PODS.len()],
    elapsed: Duration,
}

fn uid(index: usize) -> String {
    format!("00000000-0000-4000-8000-{index:012}")
}

fn container_id(index: usize) -> String {
    format!("{index:x}").repeat(64)
}

impl FakeNode {
    pub fn new() -> io::Result<FakeNode> {
        // On a busy disk, the counters would stop whenever a write waits.
        let folder = TempDir::with_prefix_in(PREFIX, "/dev/shm").or_else(|_| TempDir::with_prefix(PREFIX))?;
        let mut node = FakeNode { folder, counters: Default::default(), elapsed: Duration::ZERO };
        let spec = json!({"podSelector": {}, "thresholdPercent": 100, "forSeconds": FOR_SECONDS, "checkIntervalSeconds": 2, "onlyIfStuck": true});
        let mut items = vec![
            json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "runaways", "namespace": "demo"}, "spec": spec}),
        ];
        for (index, pod) in PODS.iter().enumerate() {
            let annotations = json!({IGNORE_ANNOTATION: pod.ignored.to_string()});
            items.push(json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": pod.name, "namespace": "demo", "uid": uid(index), "annotations": annotations},
                "spec": {"containers": [{"name": "app", "image": format!("shop/{}:1.4", pod.name), "resources": {"limits": {"cpu": format!("{LIMIT_MILLIS}m")}}}]},
                "status": {"containerStatuses": [{"name": "app", "containerID": format!("containerd://{}", container_id(index))}]},
            }));
            for folder in node.cgroups(index) {
                fs::create_dir_all(&folder)?;
                fs::write(folder.join("cpu.max"), format!("{} 100000\n", LIMIT_MILLIS * 100))?;
            }
        }
        fs::write(node.manifest(), json!({"kind": "List", "items": items}).to_string())?;
        fs::write(node.cgroup_root().join("cgroup.controllers"), "cpu\n")?;
        fake_inspector::serve(&node.inspector_socket(), |question| {
            let pod = PODS.iter().enumerate().find(|(index, _)| question["podUid"] == uid(*index));
            json!({"stack": pod.map(|(_, pod)| json!({"frames": pod.stack, "location": pod.stack.first()}))})
        })?;
        node.advance(Duration::ZERO)?;
        Ok(node)
    }

    pub fn manifest(&self) -> PathBuf {
        self.folder.path().join("objects.json")
    }

    pub fn cgroup_root(&self) -> PathBuf {
        self.folder.path().join("cgroup")
    }

    pub fn proc_root(&self) -> PathBuf {
        self.folder.path().join("proc")
    }

    pub fn inspector_socket(&self) -> PathBuf {
        self.folder.path().join("inspector")
    }

    fn cgroups(&self, index: usize) -> [PathBuf; 2] {
        let pod = self.cgroup_root().join(format!("kubepods/pod{}", uid(index)));
        [pod.join(container_id(index)), pod]
    }

    /// Brings the counters up to `elapsed` since the start.
    pub fn advance(&mut self, elapsed: Duration) -> io::Result<()> {
        let interval = elapsed - std::mem::replace(&mut self.elapsed, elapsed);
        for (index, pod) in PODS.iter().enumerate() {
            let load = (pod.load)(elapsed.as_secs_f64());
            let counters = &mut self.counters[index];
            counters.used += interval.mul_f64(load * LIMIT_MILLIS as f64 / 1000.0);
            counters.throttled += if load >= 1.0 { interval } else { Duration::ZERO };
            counters.answers += (pod.answers)(elapsed.as_secs_f64()) * interval.as_secs_f64();
            let periods = |time: Duration| time.as_micros() / PERIOD.as_micros();
            let stat = format!(
                "usage_usec {}\nnr_periods {}\nnr_throttled {}\nthrottled_usec {}\n",
                counters.used.as_micros(),
                periods(elapsed),
                periods(counters.throttled),
                (counters.throttled.mul_f64(1.0 - LIMIT_MILLIS as f64 / 1000.0)).as_micros(),
            );
            self.cgroups(index).iter().try_for_each(|folder| overwrite(&folder.join("cpu.stat"), &stat))?;
        }
        if interval.is_zero()
            || elapsed.as_millis() / PERIOD.as_millis() > (elapsed - interval).as_millis() / PERIOD.as_millis()
        {
            (0..PODS.len()).try_for_each(|index| self.process(index).write(&self.proc_root()))?;
        }
        Ok(())
    }

    fn process(&self, index: usize) -> FakeProcess {
        let FakeCounters { used, answers, .. } = self.counters[index];
        // Requests begin to wait just before the pod turns hot. The agent does not read the socket tables again while
        // the counters stand still.
        let is_answering = (PODS[index].answers)(self.elapsed.as_secs_f64() + 0.5) > 0.0;
        let share = |name: &str, share: f64| (name.into(), used.mul_f64(share));
        FakeProcess {
            pid: 1000 * (index as u32 + 1),
            cgroup: format!("kubepods/pod{}/{}", uid(index), container_id(index)),
            threads: vec![share("main", 0.0), share("event-loop", 0.97), share("gc", 0.03)],
            answers: answers as u64,
            connections: 4,
            unread: if is_answering { 0 } else { 150 },
        }
    }
}

/// The counters only grow, so the text never gets shorter. Replacing the file would make some file systems write it
/// to disk each time, and a slow disk would then stop the counters.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    fs::File::options().write(true).create(true).truncate(false).open(path)?.write_all(text.as_bytes())
}
