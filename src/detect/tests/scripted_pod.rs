//! A pod whose observations a test makes up, one step at a time.

use crate::api::diagnosis::Diagnosis;
use crate::detect::diagnosis::{History, PolicyView, diagnose};
use crate::fixtures::replica;
use crate::model::observation::{
    ConnectionState, Listener, Observation, Pool, SocketConnection, SocketTotals, TcpCounters, ThreadDetails,
    ThreadReading,
};
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, SECOND};

/// An id, a state and the unread bytes.
pub type Row = (u64, ConnectionState, u32);

pub const PORT: Listener = Listener { id: 9, port: Some(8080), queue: 0, has_accepted: false };
const STEP_SECONDS: u64 = 5;

/// It has one thread, which takes all of its CPU time.
pub struct ScriptedPod {
    pub pod: Pod,
    pub history: History,
    pub latest: Observation,
    /// Whether that thread goes on waiting while the pod is hot.
    pub waits: bool,
    pub thread: ThreadDetails,
    pub has_idle_thread: bool,
    pub segment_bytes: u64,
}

impl ScriptedPod {
    /// One that nobody has observed yet.
    pub fn new(listeners: &[Listener]) -> ScriptedPod {
        let thread =
            ThreadDetails { waits: Some(1000), asleep_millis: Some(60_000), is_running: true, ..Default::default() };
        let latest =
            Observation { listeners: listeners.into(), totals: Some(SocketTotals::default()), ..Default::default() };
        ScriptedPod {
            pod: replica("web", 1),
            history: History::default(),
            latest,
            waits: false,
            thread,
            has_idle_thread: false,
            segment_bytes: 2000,
        }
    }

    /// It has answered two clients 20 times a second for a calm minute.
    pub fn server() -> ScriptedPod {
        let mut server = ScriptedPod { has_idle_thread: true, ..ScriptedPod::new(&[PORT]) };
        server.totals().arrivals = 2;
        server.calm(60, 20.0, &[(1, ConnectionState::Open, 0), (2, ConnectionState::Open, 0)]);
        server
    }

    /// It has acknowledged four messages a second for a calm minute.
    pub fn consumer() -> ScriptedPod {
        let mut consumer = ScriptedPod { segment_bytes: 21, ..ScriptedPod::new(&[]) };
        consumer.calm(60, 4.0, &[(1, ConnectionState::Outbound, 0)]);
        consumer
    }

    pub fn in_pool(mut self) -> ScriptedPod {
        self.thread.pool = Some(Pool { processes: 3 });
        self
    }

    pub fn totals(&mut self) -> &mut SocketTotals {
        self.latest.totals.get_or_insert_default()
    }

    /// Lets the time pass, and gives what an observation would then show.
    pub fn advance(&mut self, seconds: u64, hot: bool, segments_a_second: f64, rows: &[Row]) -> Observation {
        let segments = (seconds as f64 * segments_a_second) as u64;
        self.thread.waits = self.thread.waits.map(|waits| waits + u64::from(self.waits));
        let latest = &mut self.latest;
        (latest.at, latest.hot) = (latest.at + seconds * SECOND, hot);
        latest.used_nanos += seconds * SECOND / if hot { 10 } else { 100 };
        latest.traffic.sent_bytes += segments * (self.segment_bytes + 66);
        let written_segments = latest.written_segments() + segments;
        let sockets = (rows.len() + latest.listeners.len()) as u32;
        latest.traffic.tcp =
            Some(TcpCounters { written_segments, sockets, other_sockets: latest.dead_sockets() as u32 });
        let connection = |&(id, state, unread): &Row| SocketConnection {
            id,
            state,
            unread,
            listener: if state == ConnectionState::Outbound { 0 } else { PORT.id },
        };
        let mut connections = Vec::from_iter(rows.iter().map(connection));
        connections.sort_by_key(|connection| connection.id);
        let details = Some(self.thread.clone());
        let thread = ThreadReading { user_millis: latest.used_nanos / 1_000_000, details, ..ThreadReading::default() };
        let idle = self.has_idle_thread.then(|| ThreadReading { host_id: 100, ..ThreadReading::default() });
        let threads = [thread].into_iter().chain(idle).collect();
        let age_millis = Some(latest.at.0 / 1_000_000);
        Observation { connections: Some(connections), threads, age_millis, ..latest.clone() }
    }

    pub fn calm(&mut self, seconds: u64, segments: f64, rows: &[Row]) -> &mut ScriptedPod {
        for _ in 0..seconds / 15 {
            let observation = self.advance(15, false, segments, rows).counters();
            self.history.push(&self.pod, &observation);
        }
        self
    }

    pub fn observe(&mut self, seconds: u64, hot: bool, segments: f64, rows: &[Row]) -> &mut ScriptedPod {
        let observation = self.advance(seconds, hot, segments, rows);
        self.history.push(&self.pod, &observation);
        self
    }

    pub fn hot(&mut self, seconds: u64, segments: f64, rows: &[Row]) -> &mut ScriptedPod {
        self.hot_with(seconds, segments, |_, _| rows.into())
    }

    /// `each` comes before each step, with that step's number, and gives the sockets at its end.
    pub fn hot_with(
        &mut self,
        seconds: u64,
        segments: f64,
        mut each: impl FnMut(&mut ScriptedPod, u64) -> Vec<Row>,
    ) -> &mut ScriptedPod {
        for number in 0..seconds / STEP_SECONDS {
            let rows = each(self, number);
            self.observe(STEP_SECONDS, true, segments, &rows);
        }
        self
    }

    pub fn question(&self, for_seconds: u64) -> PolicyView<'_> {
        let (window, now) = (for_seconds * SECOND, self.latest.at);
        PolicyView {
            pod: &self.pod,
            containers: &[0],
            hottest_container: Some(0),
            window,
            wanted_cores: 0.1,
            hot_since: MonoNanos::ORIGIN,
            now,
        }
    }

    pub fn diagnosis(&self, for_seconds: u64) -> Diagnosis {
        diagnose(&self.history, &self.question(for_seconds))
    }

    /// The verdict, and the sign's name if it has one.
    pub fn verdict(&self, for_seconds: u64) -> String {
        let Diagnosis { verdict, sign, .. } = self.diagnosis(for_seconds);
        format!("{} {}", verdict.name(), sign.unwrap_or_default()).trim_end().into()
    }
}
