//! The stacks of Python and Ruby, which py-spy and rbspy read from the interpreter's memory while it runs.

use std::time::Duration;

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use super::frame::Frame;
use crate::process::PodProcess;

/// rbspy searches the interpreter's symbols anew for each stack, so it takes fewer.
const PYTHON_STACKS: usize = 9;
const RUBY_STACKS: usize = 3;
/// Under a CPU limit, a process may run only once in 100 ms.
const PAUSE: Duration = Duration::from_millis(70);

/// There are none if it is neither, or if its hot thread runs no such code.
pub fn stacks(process: &PodProcess, thread: i32) -> Vec<Vec<Frame>> {
    let runs = |language: &str| {
        let is_interpreter = |name: &str| {
            let version = name.trim_start_matches("lib").strip_prefix(language);
            version.is_some_and(|version| !version.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        };
        process.find_mapped(is_interpreter).is_some()
    };
    if runs("python") {
        python(process, thread).unwrap_or_default()
    } else if runs("ruby") {
        repeatedly(RUBY_STACKS, || ruby(process))
    } else {
        Vec::new()
    }
}

/// A read fails now and then, as the stack changes under it.
fn repeatedly(times: usize, mut read: impl FnMut() -> Option<Vec<Frame>>) -> Vec<Vec<Frame>> {
    let attempts = (0..2 * times).filter_map(|_| {
        std::thread::sleep(PAUSE);
        read().filter(|frames| !frames.is_empty())
    });
    attempts.take(times).collect()
}

fn python(process: &PodProcess, thread: i32) -> Option<Vec<Vec<Frame>>> {
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        full_filenames: true,
        collect_thread_names: false,
        ..Config::default()
    };
    let mut spy = PythonSpy::new(process.id, &config).ok()?;
    let hottest = process.id_in_container(thread).and_then(|id| u64::try_from(id).ok());
    let frame = |frame: &py_spy::Frame| {
        let path = &frame.filename;
        let is_library = path.starts_with("<frozen") || path.contains("/lib/python") && !path.contains("-packages/");
        Frame::new(&frame.name, path, frame.line.try_into().ok()).in_library(is_library)
    };
    Some(repeatedly(PYTHON_STACKS, || {
        let threads = spy.get_stack_traces().ok()?;
        // Before 3.11, Python does not note its threads' ids.
        let is_hottest = |thread: &&StackTrace| match thread.os_thread_id {
            Some(id) => Some(id) == hottest,
            None => thread.owns_gil || threads.len() == 1,
        };
        Some(threads.iter().find(is_hottest)?.frames.iter().map(frame).collect())
    }))
}

/// That of the thread that holds the interpreter's lock.
fn ruby(process: &PodProcess) -> Option<Vec<Frame>> {
    let frame = |frame: &rbspy::StackFrame| {
        let path = frame.absolute_path.as_ref().unwrap_or(&frame.relative_path);
        match frame.name.strip_suffix(" [c function]") {
            Some(name) => Frame::new(name, "", None).in_library(true),
            None => Frame::new(&frame.name, path, frame.lineno.and_then(|line| line.try_into().ok()))
                .in_library(path.starts_with("<internal:") || path.contains("/lib/ruby/") && !path.contains("/gems/")),
        }
    };
    let (stops_process, only_while_running) = (false, false);
    let stack = rbspy::recorder::snapshot(process.id, stops_process, None, only_while_running).ok()??;
    Some(stack.trace.iter().map(frame).collect())
}
