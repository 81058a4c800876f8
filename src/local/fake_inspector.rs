//! An inspector that looks at nothing, for the demo. The tests of the binary use it too.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::{Value, json};

/// `answer` gets each question about a pod. Both are the JSON of `model/inspection.rs`.
pub fn serve(socket: &Path, mut answer: impl FnMut(&Value) -> Value + Send + 'static) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let mut reply = move |mut stream: UnixStream| {
        let mut question = String::new();
        BufReader::new(&stream).read_line(&mut question)?;
        let question: Option<Value> = serde_json::from_str(&question)?;
        writeln!(stream, "{}", question.as_ref().map_or(json!({}), &mut answer))
    };
    // The agent reports a question that was not answered.
    std::thread::Builder::new().spawn(move || listener.incoming().flatten().for_each(|it| _ = reply(it))).map(drop)
}
