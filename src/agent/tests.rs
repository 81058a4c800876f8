//! The readers, on the files of a real node with cgroup v2 and the systemd driver. `tests/nodes/README.md` describes it.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;

use crate::cgroup::{Attention, Finder, Hierarchy, PodCgroups, read_page_cache};
use crate::detect::basis::{Basis, BasisSource};
use crate::model::observation::{ConnectionState, Observation};
use crate::model::pod::Pod;
use crate::model::units::Cpu;
use crate::objects::pod::PodObject;
use crate::procfs::{PodReader, ProcessList};

#[derive(Deserialize)]
struct Node {
    pods: Vec<PodObject>,
    files: BTreeMap<String, String>,
}

fn unpack() -> (tempfile::TempDir, Vec<Pod>) {
    let Node { pods, files } = serde_json::from_str(include_str!("../../tests/nodes/debian-systemd.json")).unwrap();
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::create_dir_all(root.path().join(&name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    }
    assert_eq!(pods.len(), 3);
    (root, pods.into_iter().map(PodObject::into_pod).collect())
}

#[test]
fn each_container_is_found_with_its_quota_under_runc_and_crun() {
    let (root, pods) = unpack();
    let tree = Hierarchy::detect(&root.path().join("sys/fs/cgroup")).unwrap();
    for pod in pods {
        let (mut cgroups, mut readings, mut errors) = (PodCgroups::default(), Vec::new(), 0);
        cgroups.follow(&pod);
        Finder::default().search(&tree, vec![&mut cgroups]);
        cgroups.sample(&tree, Attention::Hot, &mut readings, &mut errors);
        let (basis, app) = (Basis::new(&pod, &readings, None, None).unwrap(), readings[1].reading().unwrap());
        assert_eq!(
            (basis.cpu, basis.source, basis.cgroups, errors),
            (Cpu::millis(200), BasisSource::Quota, vec![1], 0)
        );
        assert!(
            (100..=app.periods).contains(&app.throttled_periods) && app.throttled_nanos > app.used_nanos,
            "{app:?}"
        );
        let totals = cgroups.totals(&tree, &readings);
        // The files were not all copied at one moment.
        assert!((0.8..1.2).contains(&(totals.used_nanos.unwrap() as f64 / app.used_nanos as f64)));
        assert!(totals.pressure_percent > Some(20.0));
        let memory = cgroups.memory_files(&tree).remove(0).unwrap();
        assert_eq!(memory.ends_with("container/memory.stat"), pod.name == "thread-hangs");
        assert!(read_page_cache(&memory, 0).unwrap().is_some());
    }
}

#[test]
fn proc_shows_the_threads_and_the_requests_that_wait() {
    let (root, pods) = unpack();
    let mut list = ProcessList::new(root.path().join("proc"));
    let [hangs, thread_hangs, busy] = [0, 1, 2].map(|index| {
        let mut seen = Observation { hot: true, ..Observation::default() };
        PodReader::default().observe(&mut list, &pods[index], &mut seen);
        assert_eq!((&seen.failure, seen.listeners[0].port), (&None, Some(8080)));
        assert!(seen.written_segments() > 100 && seen.age_millis > Some(60_000), "{seen:?}");
        seen
    });
    let count = |seen: &Observation, state| seen.inbound().filter(|connection| connection.state == state).count();
    let summary = |seen: &Observation| {
        let clients = [ConnectionState::Open, ConnectionState::Abandoned].map(|state| count(seen, state));
        (seen.threads.len(), clients, seen.listeners[0].queue > 0)
    };
    assert_eq!(
        [&hangs, &thread_hangs, &busy].map(summary),
        [(1, [0, 1], true), (3, [1, 1], false), (4, [3, 0], false)]
    );
    assert_eq!(hangs.threads[0].details.as_ref().map(|it| (&*it.name, it.id_in_container)), Some(("python3", Some(1))));
}
