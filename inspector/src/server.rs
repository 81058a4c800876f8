//! Takes the agent's questions.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt::socket_peercred;

use crate::inspection::MAX_MESSAGE_BYTES;
use crate::watch::Watches;

const PATIENCE: Duration = Duration::from_secs(1);

pub fn serve(socket: &Path, agent_user: u32) -> Result<()> {
    // The socket of an inspector that was killed is still there.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(socket, Permissions::from_mode(0o666))?;
    eprintln!("started; answering user {agent_user} on {}", socket.display());
    let mut watches = Watches::default();
    loop {
        if let Err(error) = answer(&listener.accept()?.0, agent_user, &mut watches) {
            eprintln!("a question was not answered: {error:#}");
        }
    }
}

fn answer(mut stream: &UnixStream, agent_user: u32, watches: &mut Watches) -> Result<()> {
    let user = socket_peercred(stream)?.uid.as_raw();
    ensure!(user == agent_user, "it came from user {user}, who is not the agent");
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut line = String::new();
    BufReader::new(stream.take(MAX_MESSAGE_BYTES)).read_line(&mut line)?;
    let inspection = watches.ask(serde_json::from_str(&line)?);
    Ok(stream.write_all((serde_json::to_string(&inspection)? + "\n").as_bytes())?)
}
