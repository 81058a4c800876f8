//! Runs the binary.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::node::Node;

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cpu-reaper"));
    // Never the developer's own cluster.
    command.env_clear().env("KUBECONFIG", "/nonexistent");
    command
}

pub struct Ran {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

pub fn run(args: &[&dyn AsRef<OsStr>]) -> Ran {
    let output = command().args(args).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.code().is_some() && !err.contains("panicked"), "{err}");
    Ran { ok: output.status.success(), out, err }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.ok, "{}", self.err);
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    pub fn fails_with(&self, words: &[&str]) {
        assert!(
            !self.ok && words.iter().all(|word| self.err.contains(word)),
            "wanted {words:?}, got {}{}",
            self.out,
            self.err
        );
    }
}

#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub struct Agent {
    pub child: Child,
    log: PathBuf,
    pub address: String,
}

impl Agent {
    /// Leaves `address` empty, and does not wait for the start.
    pub fn spawn(node: &Node, objects: &[Value], flags: &[&str], log: Stdio) -> Agent {
        let mut command = command();
        command.args(["run", "--listen=127.0.0.1:0", "--sample-interval=200ms", "--log-format=json"]).args(flags);
        command.env("CPU_REAPER_CGROUP_ROOT", node.root()).arg("--from").arg(node.write("objects.json", objects));
        Agent { child: command.stderr(log).spawn().unwrap(), log: node.path("log"), address: String::new() }
    }

    pub fn start(node: &Node, objects: &[Value], flags: &[&str]) -> Agent {
        let mut agent = Agent::spawn(node, objects, flags, File::create(node.path("log")).unwrap().into());
        agent.address = until("the start", || agent.logged("started").pop())["address"].as_str().unwrap().into();
        agent
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn logged(&self, message: &str) -> Vec<Value> {
        let log = fs::read_to_string(&self.log).unwrap();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines =
            whole.map(|line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}")));
        lines.filter(|line| line["message"].as_str().unwrap().starts_with(message)).collect()
    }

    pub fn reaped(&self) -> Vec<String> {
        let mut pods: Vec<String> =
            self.logged("reaped").iter().map(|line| line["pod"].as_str().unwrap().into()).collect();
        pods.sort();
        pods
    }

    #[track_caller]
    pub fn reaps(&self, pod: &str) {
        until(&format!("{pod} to be reaped"), || self.reaped().contains(&pod.into()).then_some(()));
    }

    /// The head and the body.
    pub fn request(&self, line: &str, headers: &str) -> (String, Vec<u8>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream
            .write_all(format!("{line} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{headers}\r\n").as_bytes())
            .unwrap();
        let mut answer = Vec::new();
        // A refusal can end in a reset.
        let _ = stream.read_to_end(&mut answer);
        let body = answer.split_off(answer.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        (String::from_utf8(answer).unwrap(), body)
    }

    pub fn metrics(&self) -> String {
        String::from_utf8(self.request("GET /metrics", "").1).unwrap()
    }

    /// The first series of this name that has `label`.
    pub fn metric(&self, name: &str, label: &str) -> Option<f64> {
        let metrics = self.metrics();
        let line =
            metrics.lines().find(|line| line.starts_with(&format!("cpu_reaper_{name}")) && line.contains(label))?;
        line.rsplit(' ').next()?.parse().ok()
    }

    /// Waits for this many more samples.
    pub fn samples(&self, count: u32) {
        let taken = || self.metric("sample_duration_seconds_count", "").unwrap();
        let goal = taken() + f64::from(count);
        until("samples", || (taken() >= goal).then_some(()));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
