//! Writes one process of a fake `/proc`, in the kernel's formats. The tests of the binary use it too.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct FakeProcess {
    pub pid: u32,
    pub cgroup: String,
    /// Each one's name and CPU time. Their ids count up from `pid`, and from 1 inside the container.
    pub threads: Vec<(Vec<u8>, Duration)>,
    /// How many requests it has answered.
    pub answers: u64,
    /// Its clients' connections, and the bytes that wait unread in each.
    pub connections: u32,
    pub unread: u32,
}

impl FakeProcess {
    pub fn write(&self, root: &Path) -> io::Result<()> {
        let folder = root.join(self.pid.to_string());
        replace(&root.join("uptime"), "1000.00 0.00\n")?;
        replace(&folder.join("cgroup"), format!("0::/{}\n", self.cgroup))?;
        for (index, (name, used)) in (0..).zip(&self.threads) {
            let (id, ticks) = (self.pid + index, used.as_millis() / 10);
            let times = format!("{} {}", ticks - ticks / 50, ticks / 50);
            let counters = format!(") R 1 1 1 0 -1 0 0 0 0 0 {times} 0 0 20 0 1 0 100{}\n", " 0".repeat(30));
            let stat = [format!("{id} (").as_bytes(), name, counters.as_bytes()].concat();
            if index == 0 {
                replace(&folder.join("stat"), &stat)?;
            }
            replace(&folder.join(format!("task/{id}/stat")), stat)?;
            replace(&folder.join(format!("task/{id}/status")), self.status(name, index))?;
            replace(&folder.join(format!("task/{id}/schedstat")), format!("{} 0 0\n", used.as_nanos()))?;
        }
        self.write_network(&folder.join("net"))
    }

    fn status(&self, name: &[u8], index: u32) -> Vec<u8> {
        let (pid, id, inner_id, waits) = (self.pid, self.pid + index, index + 1, self.answers);
        let masks = ["SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt", "CapInh", "CapPrm", "CapEff"];
        let fields = format!(
            "\nState:\tR (running)\nTgid:\t{pid}\nPid:\t{id}\nPPid:\t1\nTracerPid:\t0\nUid:\t0\t0\t0\t0\n\
             Gid:\t0\t0\t0\t0\nFDSize:\t64\nGroups:\t\nNSpid:\t{id}\t{inner_id}\nThreads:\t1\nSigQ:\t0/1\n\
             {}voluntary_ctxt_switches:\t{waits}\n",
            masks.map(|mask| format!("{mask}:\t0\n")).concat()
        );
        // Here, unlike in `stat`, the kernel spells out a line break.
        let name = name.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\\n"[..]);
        [b"Name:\t", &name[..], fields.as_bytes()].concat()
    }

    fn write_network(&self, folder: &Path) -> io::Result<()> {
        let (answers, sockets, unread) = (self.answers, self.connections + 1, self.unread);
        let (received, sent) = (answers * 150, answers * 2100);
        let device = format!("  eth0: {received} {answers} 0 0 0 0 0 0 {sent} {answers} 0 0 0 0 0 0");
        replace(&folder.join("dev"), format!("Inter-| Receive | Transmit\n face |bytes\n{device}\n"))?;
        let octets = format!("IpExt: InOctets OutOctets\nIpExt: {received} {sent}\n");
        replace(&folder.join("netstat"), format!("TcpExt: TCPOrigDataSent\nTcpExt: {answers}\n{octets}"))?;
        let snmp = format!(
            "Ip: InReceives OutRequests\nIp: {answers} {answers}\nUdp: OutDatagrams\nUdp: 0\n\
             Tcp: ActiveOpens PassiveOpens AttemptFails EstabResets\nTcp: 0 {} 0 0\n",
            self.connections
        );
        replace(&folder.join("snmp"), snmp)?;
        replace(&folder.join("protocols"), format!("protocol size sockets\nTCP 2496 {sockets}\n"))?;
        replace(&folder.join("unix"), "Num RefCount Protocol Flags Type St Inode Path\n")?;
        replace(&folder.join("sockstat"), format!("sockets: used {sockets}\nTCP: inuse {sockets} orphan 0 tw 0\n"))?;
        let row = |index: u32| {
            let (remote, state, unread) = if index == 0 { (0, "0A", 0) } else { (0x0100_000A, "01", unread) };
            let inode = index + 1000;
            format!(
                "{index}: 0200000A:1F90 {remote:08X}:{index:04X} {state} 00000000:{unread:08X} 00:0 0 0 0 {inode}\n"
            )
        };
        replace(&folder.join("tcp"), format!("sl local_address\n{}", (0..sockets).map(row).collect::<String>()))
    }
}

/// By rename, so that the agent never reads half a file.
fn replace(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_extension("new");
    fs::write(&draft, contents)?;
    fs::rename(draft, path)
}
