//! Takes the agent's questions.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt::socket_peercred;

use crate::activity::SystemCallExit;
use crate::inspection::{InspectorStatus, MAX_MESSAGE_BYTES};
use crate::sampler;
use crate::watch::Watches;

const PATIENCE: Duration = Duration::from_secs(1);

pub fn serve(socket: &Path, agent_user: u32, sys_kernel: &Path) -> Result<()> {
    // The socket of an inspector that was killed is still there.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    let tracepoint = SystemCallExit::find(sys_kernel).map_err(|error| format!("{error:#}"));
    let status = InspectorStatus {
        start_seconds: UNIX_EPOCH.elapsed()?.as_secs(),
        sampling_refusal: sampler::try_on_self().err().map(|error| error.to_string()),
        tracing_refusal: tracepoint.clone().err(),
    };
    let refusal = match (&status.sampling_refusal, &status.tracing_refusal) {
        (Some(cause), _) => format!("; it can only take the stacks of Python and Ruby, as {cause}"),
        (None, Some(cause)) => format!("; it cannot count a thread's input and output, as {cause}"),
        (None, None) => String::new(),
    };
    eprintln!("started; answering user {agent_user} on {}{refusal}", socket.display());
    let mut watches = Watches::new(tracepoint);
    loop {
        if let Err(error) = answer(&listener.accept()?.0, agent_user, &status, &mut watches) {
            eprintln!("a question was not answered: {error:#}");
        }
    }
}

fn answer(mut stream: &UnixStream, agent_user: u32, status: &InspectorStatus, watches: &mut Watches) -> Result<()> {
    let user = socket_peercred(stream)?.uid.as_raw();
    ensure!(user == agent_user, "it came from user {user}, who is not the agent");
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut line = String::new();
    BufReader::new(stream.take(MAX_MESSAGE_BYTES)).read_line(&mut line)?;
    let answer = match serde_json::from_str(&line)? {
        Some(question) => serde_json::to_string(&watches.ask(question))?,
        None => serde_json::to_string(status)?,
    };
    Ok(stream.write_all((answer + "\n").as_bytes())?)
}
