//! The reader on real cgroups, which cgroups-rs makes below the test's own. This needs the right to do so.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cgroups_rs::CgroupPid;
use cgroups_rs::fs::Controller;
use cgroups_rs::fs::cgroup::get_cgroups_relative_paths;
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::cpuacct::CpuAcctController;

use crate::cgroup::Attention::{self, Hot, Recorded, Usual};
use crate::cgroup::{Finder, Hierarchy, PodCgroups};
use crate::fixtures::replica;
use crate::model::reading::{CgroupReading, Counters, WHOLE_POD};
use crate::model::units::Cpu;

const APP: usize = 1;

/// A cgroup in the trees of both the quota and the use. It is removed when dropped.
struct Cgroup {
    cpu: CpuController,
    usage: CpuAcctController,
}

impl Cgroup {
    fn create(tree: &Hierarchy, folder: &Path) -> Result<Cgroup> {
        let cgroup = Cgroup {
            cpu: CpuController::new(tree.cpu.join(folder), tree.cpu.clone(), tree.v2),
            usage: CpuAcctController::new(tree.usage.join(folder), tree.usage.clone()),
        };
        cgroup.cpu.create()?;
        cgroup.usage.create()?;
        Ok(cgroup)
    }

    fn limit(&self, millis: Option<i64>) -> Result<()> {
        Ok(self.cpu.set_cfs_quota(millis.map_or(-1, |millis| millis * 100))?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = (self.cpu.delete(), self.usage.delete());
    }
}

struct BusyLoop(Child);

impl Drop for BusyLoop {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// One container, limited to 50m, in a busy loop. The fields are dropped in this order.
struct RealPod {
    process: Option<BusyLoop>,
    app: Option<Cgroup>,
    whole: Cgroup,
    tree: Hierarchy,
    cgroups: PodCgroups,
}

impl RealPod {
    /// None where cgroups cannot be made, which fails the test in CI.
    fn start(name: &str) -> Option<RealPod> {
        let skip = |error| {
            assert!(std::env::var_os("CI").is_none(), "cannot make a cgroup: {error:#}");
            // Not through eprintln, whose output the test harness hides.
            writeln!(std::io::stderr(), "SKIPPED a test on real cgroups, as none can be made: {error:#}").unwrap();
        };
        RealPod::create(name).map_err(skip).ok()
    }

    fn create(name: &str) -> Result<RealPod> {
        let mut tree = Hierarchy::detect(Path::new("/sys/fs/cgroup"))?;
        let own = get_cgroups_relative_paths()?;
        let [cpu, usage] = if tree.v2 { ["", ""] } else { ["cpu", "cpuacct"] };
        for (root, controller) in [(&mut tree.cpu, cpu), (&mut tree.usage, usage)] {
            root.push(own.get(controller).context("the test is in no cpu cgroup")?.trim_start_matches('/'));
        }
        let pod = replica(name, std::process::id());
        let folder = PathBuf::from(format!("pod{}", pod.uid));
        let whole = Cgroup::create(&tree, &folder)?;
        if tree.v2 {
            std::fs::write(tree.cpu.join(&folder).join("cgroup.subtree_control"), "+cpu")?;
        }
        let app = Cgroup::create(&tree, &folder.join("app"))?;
        app.limit(Some(50))?;
        let process = BusyLoop(Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?);
        let pid = CgroupPid::from(&process.0);
        app.cpu.add_task_by_tgid(&pid)?;
        app.usage.add_task_by_tgid(&pid)?;
        let mut cgroups = PodCgroups::default();
        cgroups.follow(&pod);
        Finder::default().search(&tree, vec![&mut cgroups]);
        Ok(RealPod { process: Some(process), app: Some(app), whole, tree, cgroups })
    }

    fn sample(&mut self, attention: Attention) -> Vec<CgroupReading> {
        let (mut readings, mut errors) = (Vec::new(), 0);
        self.cgroups.sample(&self.tree, attention, &mut readings, &mut errors);
        assert_eq!(errors, 0);
        readings
    }

    fn quota(&mut self, position: usize, attention: Attention) -> Option<Cpu> {
        Some(self.sample(attention)[position].reading()?.quota?.cpu())
    }

    /// Uses some milliseconds of CPU in the container.
    fn run_briefly(&self) {
        let app = self.app.as_ref().unwrap();
        let script =
            r#"for folder; do echo 0 >"$folder/cgroup.procs"; done; i=0; while [ $((i += 1)) -lt 3000 ]; do :; done"#;
        let ran = Command::new("sh").args(["-c", script, "sh"]).args([app.cpu.path(), app.usage.path()]).status();
        assert!(ran.unwrap().success());
    }

    fn until_throttled(&mut self, position: usize) -> Counters {
        let began = Instant::now();
        loop {
            match self.sample(Usual)[position] {
                CgroupReading::Read(counters) if counters.throttled_periods > 0 => return counters,
                _ => assert!(began.elapsed() < Duration::from_secs(60), "it was never throttled"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

#[test]
fn a_real_container_is_read_from_its_start_to_its_removal() {
    let Some(mut pod) = RealPod::start("life") else { return };
    let counters = pod.until_throttled(APP);
    assert_eq!(counters.quota.map(|quota| quota.cpu()), Some(Cpu::millis(50)));
    assert!(counters.used_nanos > 0 && counters.periods >= counters.throttled_periods, "{counters:?}");
    assert_eq!(pod.sample(Usual)[WHOLE_POD], CgroupReading::Absent);

    pod.process = None;
    pod.app.as_ref().unwrap().limit(Some(80)).unwrap();
    assert_eq!(pod.quota(APP, Hot), Some(Cpu::millis(80)), "a hot pod's quota is read at once");
    pod.app.as_ref().unwrap().limit(Some(30)).unwrap();
    assert!((0..100).all(|_| pod.quota(APP, Usual) == Some(Cpu::millis(80))), "an idle pod's is read seldom");
    pod.run_briefly();
    assert_eq!(pod.quota(APP, Usual), Some(Cpu::millis(30)), "and at once when it wakes");
    pod.app.as_ref().unwrap().limit(Some(40)).unwrap();
    assert!((0..600).any(|_| pod.quota(APP, Usual) == Some(Cpu::millis(40))), "or after ten minutes");

    pod.app = None;
    assert_eq!(pod.sample(Usual)[APP], CgroupReading::Unreadable);
    assert!(pod.cgroups.is_searching());
}

#[test]
fn a_real_pods_quota_is_read_once_it_is_what_throttles() {
    let Some(mut pod) = RealPod::start("capped") else { return };
    pod.until_throttled(APP);
    assert_eq!(pod.sample(Usual)[WHOLE_POD], CgroupReading::Absent);

    pod.app.as_ref().unwrap().limit(None).unwrap();
    pod.whole.limit(Some(50)).unwrap();
    assert_eq!(pod.until_throttled(WHOLE_POD).quota.map(|quota| quota.cpu()), Some(Cpu::millis(50)));
    assert_eq!(pod.quota(APP, Hot), None);
}

#[test]
fn periods_that_lag_in_light_use_are_read_for_a_report_and_for_a_recording() {
    let Some(mut pod) = RealPod::start("light") else { return };
    pod.process = None;
    pod.app.as_ref().unwrap().limit(Some(8000)).unwrap();
    let counters = |pod: &mut RealPod, attention| *pod.sample(attention)[APP].reading().unwrap();
    let in_kernel = |pod: &RealPod| {
        let stat = std::fs::read_to_string(pod.app.as_ref().unwrap().cpu.path().join("cpu.stat")).unwrap();
        stat.lines().find_map(|line| line.strip_prefix("nr_periods ")?.parse::<u64>().ok()).unwrap()
    };
    let run_past = |pod: &RealPod, periods| {
        let began = Instant::now();
        while {
            pod.run_briefly();
            in_kernel(pod) <= periods
        } {
            assert!(began.elapsed() < Duration::from_secs(60), "no period passed");
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    counters(&mut pod, Hot);
    pod.run_briefly();
    counters(&mut pod, Hot);
    pod.run_briefly();
    let known = counters(&mut pod, Hot).periods;

    run_past(&pod, known);
    let caught_up = |pod: &mut RealPod, is_unread, sampled| {
        let mut readings = [CgroupReading::Absent, CgroupReading::Read(sampled)];
        pod.cgroups.catch_up(&pod.tree, is_unread, &mut readings);
        *readings[APP].reading().unwrap()
    };
    let sampled = counters(&mut pod, Usual);
    assert_eq!(sampled.periods == known, !pod.tree.v2, "only cgroup v1 has a read to spare");
    let reported = caught_up(&mut pod, false, sampled).periods;
    let sampled = counters(&mut pod, Usual);
    assert!(reported > known && sampled.periods >= reported);

    run_past(&pod, sampled.periods);
    assert_eq!(caught_up(&mut pod, false, sampled).used_nanos, sampled.used_nanos);
    let fresh = caught_up(&mut pod, true, sampled);
    assert!(fresh.used_nanos > sampled.used_nanos && fresh.periods > sampled.periods);
    assert!(counters(&mut pod, Usual).periods >= fresh.periods, "no counter goes down between two scrapes");

    run_past(&pod, fresh.periods);
    assert!(counters(&mut pod, Recorded).periods > fresh.periods);
}
