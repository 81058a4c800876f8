//! The node's CPU, and the agent's own process. A figure that `/proc` does not give is left out.

use procfs::process::Process;
use procfs::{CurrentSI, KernelStats};

use super::families::Families;

pub fn collect(page: &mut Families) {
    let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    let node = KernelStats::current().ok();
    if let Some(KernelStats { total, cpu_time, .. }) = &node {
        let mut family = page.family("cpu_reaper_node_cpu_seconds_total", "CPU time of the whole node.");
        for (mode, ticks) in [
            ("user", total.user + total.nice),
            ("system", total.system + total.irq.unwrap_or(0) + total.softirq.unwrap_or(0)),
            ("idle", total.idle),
            ("iowait", total.iowait.unwrap_or(0)),
            ("steal", total.steal.unwrap_or(0)),
        ] {
            family.series(&[("mode", mode)], seconds(ticks));
        }
        page.family("cpu_reaper_node_cpu_cores", "The node's CPUs.").series(&[], cpu_time.len() as f64);
    }
    let Ok(process) = Process::myself() else { return };
    if let Ok(stat) = process.stat() {
        // The tick counts in `stat` are too coarse for a process this idle.
        let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        page.family("process_cpu_seconds_total", "CPU time that the agent has used.")
            .series(&[], used.tv_sec as f64 + used.tv_nsec as f64 / 1e9);
        page.family("process_resident_memory_bytes", "The agent's resident memory.")
            .series(&[], (stat.rss * procfs::page_size()) as f64);
        if let Some(node) = &node {
            page.family("process_start_time_seconds", "When the agent started.")
                .series(&[], node.btime as f64 + seconds(stat.starttime));
        }
    }
    if let Ok(count) = process.fd_count() {
        page.family("process_open_fds", "The agent's open descriptors.").series(&[], count as f64);
    }
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        page.family("process_max_fds", "The most descriptors that it may open.").series(&[], limit as f64);
    }
}
