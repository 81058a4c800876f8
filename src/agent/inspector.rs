//! Asks the inspector about a hot pod. Whatever goes wrong, the agent goes on as if there were no inspector.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::clock;
use crate::model::inspection::{Inspection, MAX_MESSAGE_BYTES, MAX_OTHER_PROCESSES, Question, Target};
use crate::model::observation::Observation;
use crate::model::pod::Pod;
use crate::telemetry::InspectorHealth;

/// The timeout can be short, because the inspector answers from what it already knows.
const PATIENCE: Duration = Duration::from_millis(500);
/// After a failure the inspector is not asked for this long, so that a hung inspector does not delay every pod's
/// observation.
const PAUSE: Duration = Duration::from_secs(4);
/// The inspector is asked for its status this often, so that a failure shows before a pod turns hot.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub struct Inspector {
    socket: PathBuf,
    /// Why the last question failed, and when.
    failure: Option<(String, Duration)>,
    next_check: Duration,
    health: watch::Sender<InspectorHealth>,
}

impl Inspector {
    pub fn new(socket: PathBuf, health: watch::Sender<InspectorHealth>) -> Inspector {
        Inspector { socket, failure: None, next_check: clock::mono(), health }
    }

    /// Asks for its status if that is due, and gives the time until it is due again.
    pub fn check(&mut self) -> Duration {
        if clock::mono() >= self.next_check {
            let status = self.ask(None);
            self.next_check = clock::mono() + if status.is_some() { CHECK_INTERVAL } else { PAUSE };
            self.health.send_replace(status.map_or(InspectorHealth::Down, InspectorHealth::Up));
        }
        self.next_check.saturating_sub(clock::mono())
    }

    /// None if the observation shows no hot thread.
    pub fn inspect(&mut self, pod: &Pod, observation: &Observation) -> Option<Inspection> {
        let mut others = hot_processes(pod, observation);
        let target = (!others.is_empty()).then(|| others.remove(0))?;
        let question = Question { pod_uid: pod.uid.to_string(), target, others, begins_heat: observation.begins_heat };
        let may_ask = self.failure.as_ref().is_none_or(|(_, at)| clock::mono() > *at + PAUSE);
        let answer = may_ask.then(|| self.ask(Some(&question))).flatten();
        answer.or_else(|| Some(Inspection { failure: Some(self.failure.clone()?.0), ..Inspection::default() }))
    }

    /// With no question, the answer is its status.
    fn ask<T: DeserializeOwned>(&mut self, question: Option<&Question>) -> Option<T> {
        let answer = self.exchange(question);
        let cause = answer.as_ref().err().map(|error| match error.kind() {
            io::ErrorKind::WouldBlock => "the inspector does not answer in time".into(),
            _ => format!("the inspector does not answer: {error}"),
        });
        match (&self.failure, &cause) {
            (None, Some(cause)) => tracing::warn!(cause, "hot pods are not inspected"),
            (Some(_), None) => tracing::info!("the inspector answers"),
            _ => {}
        }
        self.failure = cause.map(|cause| (cause, clock::mono()));
        answer.ok()
    }

    fn exchange<T: DeserializeOwned>(&self, question: Option<&Question>) -> io::Result<T> {
        // The standard library would wait for ever to connect, once the queue of an inspector that hangs is full.
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(&self.socket)?)?;
        let mut stream = UnixStream::from(socket);
        stream.write_all((serde_json::to_string(&question)? + "\n").as_bytes())?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(serde_json::from_str(&io::read_to_string(stream.take(MAX_MESSAGE_BYTES))?)?)
    }
}

/// The process of the hottest thread comes first, however little it uses.
fn hot_processes(pod: &Pod, observation: &Observation) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    for (thread, details) in observation.threads.iter().filter_map(|it| Some((it.host_id, it.details.as_ref()?))) {
        let is_new = targets.iter().all(|known| known.process != details.process);
        if is_new && (targets.is_empty() || details.is_in_hot_process) {
            let container_id = pod.containers.get(details.container).and_then(|container| container.id.clone());
            targets.extend(container_id.map(|container_id| Target { container_id, process: details.process, thread }));
        }
    }
    targets.truncate(1 + MAX_OTHER_PROCESSES);
    targets
}
