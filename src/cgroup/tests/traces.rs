//! Counters recorded from real pods, written out as cgroup files and run through the real reader and rule.

use std::fs;

use serde_json::json;

use crate::cgroup::{Attention, Finder, Hierarchy, PodCgroups};
use crate::fixtures::{Harness, container};
use crate::model::units::{MonoNanos, SECOND};

/// Microseconds of quota in each 100 ms, or none, and the limit and request in the API.
type Basis = (Option<u64>, u64, u64);

fn rows(name: &str) -> Vec<[u64; 5]> {
    let text = fs::read_to_string(format!("{}/tests/traces/{name}.csv", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let numbers =
        |line: &str| line.split(',').map(|field| field.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap();
    text.lines().skip(1).map(numbers).collect()
}

/// The verdict at each sample, from the first.
fn verdicts(name: &str, (quota, limit, request): Basis, threshold: u32, v2: bool) -> Vec<bool> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(if v2 { "" } else { "cpu,cpuacct" }).join("kubepods/poduid-web-1/app");
    fs::create_dir_all(&folder).unwrap();
    let write = |file: &str, text: String| fs::write(folder.join(file), text).unwrap();
    let unlimited = if v2 { "max" } else { "-1" };
    let quota = quota.map_or(unlimited.into(), |micros| micros.to_string());
    if v2 {
        write("cpu.max", format!("{quota} 100000\n"));
    } else {
        write("cpu.cfs_quota_us", format!("{quota}\n"));
        write("cpu.cfs_period_us", "100000\n".into());
    }
    let tree = Hierarchy::detect(root.path()).unwrap();
    assert_eq!(tree.v2, v2);
    let spec = json!({"thresholdPercent": threshold, "forSeconds": 30, "checkIntervalSeconds": 10});
    let (mut harness, mut cgroups) =
        (Harness::new(vec![container("app", limit, request)], spec), PodCgroups::default());
    cgroups.follow(&harness.tracker().pod);
    Finder::default().search(&tree, vec![&mut cgroups]);
    let verdict = |[time, usage, periods, throttled, throttled_ns]: [u64; 5]| {
        let counts = format!("nr_periods {periods}\nnr_throttled {throttled}\n");
        if v2 {
            write(
                "cpu.stat",
                format!(
                    "usage_usec {}\nuser_usec 1\n{counts}throttled_usec {}\nnr_bursts 0\n",
                    usage / 1000,
                    throttled_ns / 1000
                ),
            );
        } else {
            write("cpuacct.usage", format!("{usage}\n"));
            write("cpu.stat", format!("{counts}throttled_time {throttled_ns}\n"));
        }
        harness.sample.at = MonoNanos(100 * SECOND + time);
        cgroups.sample(&tree, Attention::Usual, &mut harness.sample.readings, &mut 0);
        harness.observe()
    };
    rows(name).into_iter().map(verdict).collect()
}

/// The verdicts of the full windows, which must be the same on both versions.
fn windows(name: &str, basis: Basis, threshold: u32) -> Vec<bool> {
    let mut on_v1 = verdicts(name, basis, threshold, false);
    assert_eq!(on_v1, verdicts(name, basis, threshold, true), "{name} at {threshold}");
    let full = on_v1.split_off(30);
    assert!(!on_v1.contains(&true), "{name} violates before its window is full");
    assert_eq!(full.len(), 151);
    full
}

#[test]
fn every_trace_gets_its_verdict() {
    for (name, basis, always, never) in [
        ("pinned-100m", (Some(10_000), 100, 0), &[100][..], &[][..]),
        ("pinned-5m", (Some(1000), 5, 0), &[100], &[150]),
        ("pinned-4-threads", (Some(25_000), 250, 0), &[100], &[]),
        ("steady-90", (Some(20_000), 200, 0), &[85], &[100]),
        ("throttled-bursts", (Some(20_000), 200, 0), &[], &[60, 100]),
        ("spike-25s", (Some(10_000), 100, 0), &[], &[50, 100]),
        ("request-only-spikes", (None, 0, 100), &[], &[100]),
        ("pinned-with-pauses", (Some(10_000), 100, 0), &[], &[100]),
    ] {
        for (thresholds, expected) in [(always, true), (never, false)] {
            for threshold in thresholds {
                assert_eq!(windows(name, basis, *threshold), [expected; 151], "{name} at {threshold}");
            }
        }
    }
}

#[test]
fn a_pause_spares_only_the_windows_that_begin_or_end_in_it() {
    let rows = rows("pinned-with-pauses");
    // 85% of a second's quota, less the allowance of a period's quota and 10 ms.
    let paused: Vec<bool> = rows.windows(2).map(|pair| pair[1][1] - pair[0][1] < 65_000_000).collect();
    let expected: Vec<bool> = paused.windows(30).map(|window| !window[0] && !window[29]).collect();
    assert!(expected.contains(&true) && expected.contains(&false));
    assert_eq!(windows("pinned-with-pauses", (Some(10_000), 100, 0), 85), expected);
}
