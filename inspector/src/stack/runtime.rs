//! What every language's reader has in common, and which of them a process needs.

use std::time::Duration;

use anyhow::Result;

use super::frame::Frame;
use super::{dotnet, go, java, native, node, php, python, ruby};
use crate::process::PodProcess;
use crate::sampler::Sample;

const READS: usize = 9;
/// Under a CPU limit, a process may run only once in 100 ms.
const PAUSE: Duration = Duration::from_millis(70);

pub struct HotThread<'a> {
    /// Its id on the node. For a goroutine, it is one of the threads that ran it.
    pub id: i32,
    /// There are none if the kernel refuses sampling.
    pub samples: Vec<&'a Sample>,
}

pub trait Runtime {
    /// Several stacks of the thread, each innermost first. There are none if it runs none of this runtime's code. An
    /// error is a sentence for the pod's owner.
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>>;
}

/// None if the process does not run that runtime, and an error if it runs a version or a build that cannot be read.
pub type Found<'a> = Option<Result<Box<dyn Runtime + 'a>>>;

pub fn find(process: &PodProcess) -> Found<'_> {
    let finders = [go::find, java::find, node::find, python::find, ruby::find, php::find, dotnet::find];
    finders.iter().find_map(|find| find(process)).or_else(|| native::refuse_other_interpreter(process).map(Err))
}

/// Reads an interpreter's own record of the stack, at several moments in which the thread runs. A read fails now and
/// then, as the stack changes under it, so an error counts only if no read succeeds.
pub fn read_repeatedly(
    process: &PodProcess,
    thread: &HotThread,
    mut read: impl FnMut() -> Result<Vec<Frame>>,
) -> Result<Vec<Vec<Frame>>> {
    let (mut stacks, mut failure) = (Vec::new(), None);
    for _ in 0..2 * READS {
        match process.is_running(thread.id).then(&mut read) {
            Some(Ok(frames)) => stacks.push(frames),
            Some(Err(error)) => failure = Some(error),
            None => {}
        }
        if stacks.len() == READS {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    failure.filter(|_| stacks.is_empty()).map_or(Ok(()), Err)?;
    stacks.retain(|frames| !frames.is_empty());
    Ok(stacks)
}

/// A package's program, such as `gunicorn` or `sidekiq`, is a script in a folder `bin` that only starts that package.
pub fn is_launcher(function: &str, path: &str) -> bool {
    let name = path.rsplit_once("/bin/").map(|(_, name)| name);
    function.starts_with('<') && name.is_some_and(|name| !name.contains(['.', '/']))
}
