//! The demo's stage: four pods, a policy, and a fake cgroup v2 tree whose counters it drives.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use crate::api::spec::{API_VERSION, KIND};
use crate::model::pod::IGNORE_ANNOTATION;

pub const FOR_SECONDS: u64 = 10;
const LIMIT_MILLIS: u64 = 200;
const PERIOD: Duration = Duration::from_millis(100);

pub struct Actor {
    pub name: &'static str,
    pub story: &'static str,
    /// The share of its limit that it uses at each second.
    load: fn(f64) -> f64,
    ignored: bool,
}

pub const CAST: [Actor; 4] = [
    Actor {
        name: "calm",
        story: "works steadily at about a third of its limit",
        load: |at| 0.33 + 0.08 * at.sin(),
        ignored: false,
    },
    Actor {
        name: "spiky",
        story: "hits its limit for 6s of every 10",
        load: |at| if at % 10.0 < 6.0 { 1.0 } else { 0.1 },
        ignored: false,
    },
    Actor {
        name: "runaway",
        story: "falls into a busy loop after 3s",
        load: |at| if at < 3.0 { 0.2 } else { 1.0 },
        ignored: false,
    },
    Actor { name: "protected", story: "is a busy loop too, but annotated to be ignored", load: |_| 1.0, ignored: true },
];

#[derive(Clone, Copy, Default)]
struct Counters {
    used: Duration,
    throttled: Duration,
}

pub struct Stage {
    folder: tempfile::TempDir,
    counters: [Counters; CAST.len()],
    elapsed: Duration,
}

fn uid(index: usize) -> String {
    format!("00000000-0000-4000-8000-{index:012}")
}

fn container_id(index: usize) -> String {
    format!("{index:x}").repeat(64)
}

impl Stage {
    pub fn new() -> io::Result<Stage> {
        let folder = tempfile::Builder::new().prefix("cpu-reaper-demo-").tempdir()?;
        let mut stage = Stage { folder, counters: Default::default(), elapsed: Duration::ZERO };
        let spec =
            json!({"podSelector": {}, "thresholdPercent": 100, "forSeconds": FOR_SECONDS, "checkIntervalSeconds": 2});
        let mut items = vec![
            json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "runaways", "namespace": "demo"}, "spec": spec}),
        ];
        for (index, actor) in CAST.iter().enumerate() {
            let annotations = json!({IGNORE_ANNOTATION: actor.ignored.to_string()});
            items.push(json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": actor.name, "namespace": "demo", "uid": uid(index), "annotations": annotations},
                "spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": format!("{LIMIT_MILLIS}m")}}}]},
                "status": {"containerStatuses": [{"name": "app", "containerID": format!("containerd://{}", container_id(index))}]},
            }));
            for folder in stage.cgroups(index) {
                fs::create_dir_all(&folder)?;
                fs::write(folder.join("cpu.max"), format!("{} 100000\n", LIMIT_MILLIS * 100))?;
            }
        }
        fs::write(stage.manifest(), json!({"kind": "List", "items": items}).to_string())?;
        fs::write(stage.cgroup_root().join("cgroup.controllers"), "cpu\n")?;
        stage.advance(Duration::ZERO)?;
        Ok(stage)
    }

    pub fn manifest(&self) -> PathBuf {
        self.folder.path().join("objects.json")
    }

    pub fn cgroup_root(&self) -> PathBuf {
        self.folder.path().join("cgroup")
    }

    fn cgroups(&self, index: usize) -> [PathBuf; 2] {
        let pod = self.cgroup_root().join(format!("kubepods/pod{}", uid(index)));
        [pod.join(container_id(index)), pod]
    }

    /// Brings the counters up to `elapsed` since the start.
    pub fn advance(&mut self, elapsed: Duration) -> io::Result<()> {
        let step = elapsed - std::mem::replace(&mut self.elapsed, elapsed);
        for (index, actor) in CAST.iter().enumerate() {
            let load = (actor.load)(elapsed.as_secs_f64());
            let counters = &mut self.counters[index];
            counters.used += step.mul_f64(load * LIMIT_MILLIS as f64 / 1000.0);
            counters.throttled += if load >= 1.0 { step } else { Duration::ZERO };
            let periods = |time: Duration| time.as_micros() / PERIOD.as_micros();
            let stat = format!(
                "usage_usec {}\nnr_periods {}\nnr_throttled {}\nthrottled_usec {}\n",
                counters.used.as_micros(),
                periods(elapsed),
                periods(counters.throttled),
                (counters.throttled.mul_f64(1.0 - LIMIT_MILLIS as f64 / 1000.0)).as_micros(),
            );
            self.cgroups(index).iter().try_for_each(|folder| replace(&folder.join("cpu.stat"), &stat))?;
        }
        Ok(())
    }
}

/// By rename, so that the agent never reads half a file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, text)?;
    fs::rename(draft, path)
}
