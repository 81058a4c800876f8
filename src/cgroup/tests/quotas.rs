//! Which quota becomes the basis, on a fake cgroup v2 tree.

use std::fs;

use serde_json::json;

use crate::cgroup::{Attention, Finder, Hierarchy, PodCgroups};
use crate::detect::basis::Unknown;
use crate::fixtures::{Harness, container};

const POD: &str = "";
const SCOPE: &str = "cri-containerd-app.scope";
const CHILD: &str = "cri-containerd-app.scope/container";
const NONE: &str = "max 100000";
const HALF: &str = "50000 100000";
const TWO: &str = "200000 100000";

/// Each stage writes some folders' `cpu.max`. This gives the basis in millicores after each stage, for a
/// container whose spec has a limit of 3 cores.
fn bases(stages: &[&[(&str, &str)]]) -> Vec<Result<u64, Unknown>> {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("cgroup.controllers"), "cpu\n").unwrap();
    let tree = Hierarchy::detect(root.path()).unwrap();
    let (mut harness, mut cgroups) = (Harness::new(vec![container("app", 3000, 0)], json!({})), PodCgroups::default());
    cgroups.follow(&harness.tracker().pod);
    let basis = |files: &&[(&str, &str)]| {
        for (folder, cpu_max) in *files {
            let folder = root.path().join("kubepods/poduid-web-1").join(folder);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("cpu.max"), format!("{cpu_max}\n")).unwrap();
            fs::write(folder.join("cpu.stat"), "usage_usec 5\n").unwrap();
        }
        Finder::default().search(&tree, vec![&mut cgroups]);
        cgroups.sample(&tree, Attention::Usual, &mut harness.sample.readings, &mut 0);
        harness.second(&[]);
        harness.tracker().policies[0].windows[0].basis.clone().map(|basis| basis.cpu.0 / 1000)
    };
    stages.iter().map(basis).collect()
}

#[test]
fn the_lowest_quota_from_the_pod_down_is_the_basis() {
    for (pod, scope, child, expected) in [
        (HALF, TWO, NONE, 500),
        (TWO, HALF, NONE, 500),
        (HALF, NONE, NONE, 500),
        (NONE, NONE, HALF, 500),
        (NONE, TWO, HALF, 500),
        (NONE, HALF, TWO, 500),
        (HALF, NONE, TWO, 500),
        (NONE, "25000 50000", "30000 300000", 100),
        ("800000 100000", NONE, NONE, 3000),
        (NONE, NONE, NONE, 3000),
    ] {
        let files = [(POD, pod), (SCOPE, scope), (CHILD, child)];
        assert_eq!(bases(&[&files]), [Ok(expected)], "{files:?}");
    }
}

#[test]
fn the_basis_follows_a_quota_that_moves() {
    let start = [(POD, NONE), (SCOPE, TWO), (CHILD, NONE)];
    let stages = [&start[..], &[(CHILD, HALF)], &[(CHILD, NONE)], &[(POD, HALF)], &[(POD, NONE)]];
    assert_eq!(bases(&stages), [2000, 500, 2000, 500, 2000].map(Ok));
}

#[test]
fn a_burst_in_the_third_field_is_passed_over_and_nonsense_is_not() {
    for (cpu_max, expected) in [
        ("50000 100000 0", Ok(500)),
        ("50000 100000 20000", Ok(500)),
        ("max 100000 0", Ok(3000)),
        ("", Err(Unknown::Unreadable)),
        ("50000", Err(Unknown::Unreadable)),
        ("50000 0", Err(Unknown::Unreadable)),
        ("lots 100000", Err(Unknown::Unreadable)),
        ("lots 100000 0", Err(Unknown::Unreadable)),
    ] {
        assert_eq!(bases(&[&[(POD, NONE), (SCOPE, cpu_max)]]), [expected], "{cpu_max:?}");
    }
}
