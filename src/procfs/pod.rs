//! Makes one pod's observations.

use ::procfs::process::Process;
use ::procfs::{ProcError, ProcResult};

use super::counters::{self, SocketCounts};
use super::processes::ProcessList;
use super::sockets::Sockets;
use super::threads::{self, ContainerProcess, ThreadReader};
use crate::model::inspection::MAX_THREADS;
use crate::model::observation::{Observation, SocketTotals, Traffic};
use crate::model::pod::Pod;

const ENDED: &str = "its processes ended while they were being read";
/// Of a pod's processes, this many are compared to find the oldest.
const COMPARED: usize = 32;
/// The kernel of an idle pod sends a few packets of its own, for ARP and IPv6. These bytes hold at most four segments.
const BYTES_OF_AN_IDLE_POD: u64 = 256;

/// What is kept from one observation of a pod to the next.
#[derive(Debug, Default)]
pub struct PodReader {
    /// The index and id of each running container.
    containers: Vec<(usize, String)>,
    /// The process through which the pod's network is read, and its container's id.
    network_process: Option<(u32, String)>,
    /// As it was when all of its counters were last read.
    traffic: Option<Traffic>,
    /// Whether it sent more than an idle pod does between the last two readings of its counters.
    was_sending: bool,
    /// A hot pod's TCP sockets, if they had no input, with its counters then. They stay so until a counter changes.
    quiet_sockets: Option<(Traffic, SocketTotals, Sockets)>,
    threads: ThreadReader,
}

impl PodReader {
    /// Fills in what `/proc` shows, or else why it shows nothing.
    pub fn observe(&mut self, list: &mut ProcessList, pod: &Pod, observation: &mut Observation) {
        let containers = pod.running().filter_map(|(index, container)| Some((index, container.id.clone()?)));
        let containers: Vec<_> = containers.collect();
        if containers != self.containers {
            *self = PodReader { containers, ..PodReader::default() };
        }
        if let Err(cause) = self.read(list, pod, observation) {
            (self.network_process, self.traffic, self.threads) = Default::default();
            observation.fail(cause);
        }
    }

    fn read(&mut self, list: &mut ProcessList, pod: &Pod, into: &mut Observation) -> Result<(), String> {
        if into.hot {
            let found = list.find(&self.containers)?;
            self.threads.read(list, &members(&found, &self.containers), into)?;
            if into.threads.is_empty() {
                return Err(ENDED.into());
            }
        } else {
            (self.threads, self.quiet_sockets) = Default::default();
        }
        if pod.host_network {
            return Ok(());
        }
        if !into.hot
            && !self.was_sending
            && let Some(traffic) = self.idle_traffic(list)
        {
            into.traffic = traffic;
            return Ok(());
        }
        let process = self.open_network_process(list)?;
        self.read_network(&process, into).map_err(|error| match error {
            ProcError::NotFound(_) if threads::stat(&process, "stat").is_none() => ENDED.into(),
            error => format!("its network counters cannot be read: {error}"),
        })
    }

    /// For an idle pod, only this one file is read. Received bytes do not count, because they include other pods'
    /// broadcasts.
    fn idle_traffic(&self, list: &ProcessList) -> Option<Traffic> {
        let (known, (pid, _)) = (self.traffic?, self.network_process.as_ref()?);
        let now = counters::devices(&Process::new_with_root(list.folder(*pid)).ok()?).ok()?;
        let is_idle = now.sent_bytes.checked_sub(known.sent_bytes)? <= BYTES_OF_AN_IDLE_POD;
        is_idle.then_some(Traffic { tcp: known.tcp, ..now })
    }

    /// The oldest process is the least likely to end, or to have a network namespace of its own.
    fn open_network_process(&mut self, list: &mut ProcessList) -> Result<Process, String> {
        if let Some(process) = self.network_process.as_ref().and_then(|(pid, id)| list.open(*pid, id)) {
            return Ok(process);
        }
        let found = list.find(&self.containers)?;
        let members = members(&found, &self.containers);
        let opened = members.iter().take(COMPARED).filter_map(|(pid, _, id)| {
            let process = list.open(*pid, id)?;
            Some((threads::stat(&process, "stat")?.starttime, *pid, *id, process))
        });
        let (_, pid, id, process) = opened.min_by_key(|(started, ..)| *started).ok_or(ENDED)?;
        self.network_process = Some((pid, id.into()));
        Ok(process)
    }

    fn read_network(&mut self, process: &Process, into: &mut Observation) -> ProcResult<()> {
        let (devices, counts) = (counters::devices(process)?, SocketCounts::read(process)?);
        into.traffic = Traffic { tcp: Some(counts.tcp), ..devices };
        let sent = self.traffic.replace(into.traffic).map(|then| devices.sent_bytes.saturating_sub(then.sent_bytes));
        self.was_sending = sent > Some(BYTES_OF_AN_IDLE_POD);
        if !into.hot {
            return Ok(());
        }
        let totals = *into.totals.insert(counts.totals(process)?);
        let tcp = match self.quiet_sockets.take() {
            Some((traffic, then, sockets)) if (traffic, then) == (into.traffic, totals) => Some(sockets),
            _ => Sockets::read_tcp(process, &counts)?,
        };
        let Some(tcp) = tcp else { return Ok(()) };
        self.quiet_sockets = (!tcp.have_input()).then(|| (into.traffic, totals, tcp.clone()));
        if let Some(Sockets { connections, listeners }) = tcp.with_unix(process)? {
            (into.connections, into.listeners) = (Some(connections), listeners);
        }
        Ok(())
    }
}

/// Takes one process more than can be read, which is enough to show that the pod has too many.
fn members<'a>(found: &[(u32, usize)], containers: &'a [(usize, String)]) -> Vec<ContainerProcess<'a>> {
    let id_of = |index: usize| containers.iter().find(|(known, _)| *known == index).map(|(_, id)| id.as_str());
    found.iter().filter_map(|(pid, index)| Some((*pid, *index, id_of(*index)?))).take(MAX_THREADS + 1).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::fixtures::replica;
    use crate::local::fake_proc::FakeProcess;

    #[test]
    fn a_calm_pods_tcp_counters_are_read_again_only_once_it_has_sent_more_than_an_idle_pod_does() {
        let (root, pod) = (tempfile::tempdir().unwrap(), replica("web", 1));
        let threads = vec![(b"main".to_vec(), Default::default())];
        FakeProcess { pid: 7, cgroup: "app".into(), threads, ..FakeProcess::default() }.write(root.path()).unwrap();
        let (mut list, mut reader) = (ProcessList::new(root.path().into()), PodReader::default());
        let mut segments_seen = |hot: bool, sent: u64, received: u64, segments: u64| {
            let device = format!("\n\neth0: {received} 0 0 0 0 0 0 0 {sent} 0 0 0 0 0 0 0\n");
            fs::write(root.path().join("7/net/dev"), device).unwrap();
            let netstat =
                format!("TcpExt: TCPOrigDataSent\nTcpExt: {segments}\nIpExt: InOctets OutOctets\nIpExt: 0 0\n");
            fs::write(root.path().join("7/net/netstat"), netstat).unwrap();
            let mut observation = Observation { hot, ..Observation::default() };
            reader.observe(&mut list, &pod, &mut observation);
            assert_eq!(observation.failure, None);
            assert_eq!((observation.traffic.sent_bytes, observation.traffic.received_bytes), (sent, received));
            observation.traffic.tcp.unwrap().written_segments
        };
        assert_eq!(segments_seen(false, 1000, 1000, 1), 1);
        assert_eq!(segments_seen(false, 1000, 90_000, 2), 1, "it only received");
        assert_eq!(segments_seen(false, 1200, 90_000, 3), 1, "it sent little");
        assert_eq!(segments_seen(false, 1400, 90_000, 4), 4, "small amounts add up");
        assert_eq!(segments_seen(false, 1400, 90_000, 5), 5, "it was sending the last time");
        assert_eq!(segments_seen(false, 1400, 90_000, 6), 5, "it is idle again");
        assert_eq!(segments_seen(true, 1400, 90_000, 7), 7, "it is hot");
        assert_eq!(segments_seen(false, 0, 0, 0), 0, "its counters were reset");
    }

    #[test]
    fn a_hot_pods_tcp_table_is_read_again_once_a_packet_has_moved_or_while_it_has_input() {
        let (root, pod) = (tempfile::tempdir().unwrap(), replica("web", 1));
        let (mut list, mut reader) = (ProcessList::new(root.path().into()), PodReader::default());
        let mut unread_seen = |answers: u64, unread: u32| {
            let (threads, cgroup) = (vec![(b"main".to_vec(), Default::default())], "app".into());
            FakeProcess { pid: 7, cgroup, threads, answers, connections: 1, unread }.write(root.path()).unwrap();
            let mut observation = Observation { hot: true, ..Observation::default() };
            reader.observe(&mut list, &pod, &mut observation);
            observation.connections.unwrap()[0].unread
        };
        assert_eq!([unread_seen(1, 0), unread_seen(1, 9), unread_seen(2, 9), unread_seen(2, 4)], [0, 0, 9, 4]);
    }
}
