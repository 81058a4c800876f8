//! Python, in the versions that py-spy knows. That reads the interpreter's memory while it runs.

use anyhow::{Result, anyhow, bail};
use procfs::process::MemoryMap;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use super::frame::Frame;
use super::runtime::{Found, HotThread, Runtime, is_launcher, read_repeatedly};
use crate::binary::Binary;
use crate::process::{PodProcess, mapped_file};

/// A program that PyInstaller has packed keeps no folder above its modules, so these tell the standard library's.
const STANDARD_MODULES: &str = "\
    abc argparse ast asynchat asyncio asyncore base64 bdb bisect bz2 cProfile calendar cmd code codecs codeop \
    collections colorsys compileall concurrent configparser contextlib contextvars copy copyreg csv ctypes curses \
    dataclasses datetime dbm decimal difflib dis distutils doctest email encodings ensurepip enum filecmp fileinput \
    fnmatch fractions ftplib functools genericpath getopt getpass gettext glob graphlib gzip hashlib heapq hmac html \
    http imaplib imp importlib inspect io ipaddress json keyword lib2to3 linecache locale logging lzma mailbox \
    mimetypes modulefinder multiprocessing netrc ntpath nturl2path numbers opcode operator optparse os pathlib pdb \
    pickle pickletools pkgutil platform plistlib poplib posixpath pprint profile pstats pty py_compile pyclbr pydoc \
    pydoc_data queue quopri random re reprlib rlcompleter runpy sched secrets selectors shelve shlex shutil signal \
    site smtpd smtplib socket socketserver sqlite3 sre_compile sre_constants sre_parse ssl stat statistics string \
    stringprep struct subprocess symtable sysconfig tabnanny tarfile tempfile textwrap threading timeit token \
    tokenize tomllib trace traceback tracemalloc tty types typing unittest urllib uuid venv warnings wave weakref \
    webbrowser wsgiref xml xmlrpc zipapp zipfile zipimport zoneinfo";

const EVENT_LOOP_FILES: [&str; 2] = ["asyncio/base_events.py", "asyncio/runners.py"];

struct Python<'a> {
    process: &'a PodProcess,
    spy: PythonSpy,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    let map = process.find_interpreter("python")?;
    Some(attach(process, map).map(|spy| Box::new(Python { process, spy }) as _))
}

fn attach(process: &PodProcess, map: &MemoryMap) -> Result<PythonSpy> {
    // py-spy would read such a build with the wrong layout.
    if Binary::of(process, map)?.exported("_Py_DecRefShared").is_some() {
        bail!("py-spy cannot read a free-threaded build of Python");
    }
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        full_filenames: true,
        collect_thread_names: false,
        ..Config::default()
    };
    PythonSpy::new(process.id, &config).map_err(|error| {
        let program = std::fs::read_link(process.path("exe")).unwrap_or_default();
        let is_the_loader = program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ld-"));
        match is_the_loader && mapped_file(map) != Some(&program) {
            true => anyhow!("py-spy cannot read a Python that was started through the dynamic loader"),
            // It finds the interpreter by reading a stack from each candidate.
            false if error.to_string().contains("find a python interpreter") => {
                anyhow!("py-spy finds no stack in this Python, as happens if that is over 4,096 calls deep")
            }
            false => anyhow!("py-spy cannot read this Python: {error}"),
        }
    })
}

impl Runtime for Python<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let in_container = |id: i32| self.process.id_in_container(id).and_then(|id| u64::try_from(id).ok());
        let (hottest, is_first_thread) = (in_container(thread.id), thread.id == self.process.id);
        read_repeatedly(self.process, thread, || {
            let threads = self.spy.get_stack_traces().map_err(|error| match error.root_cause().to_string() {
                cause if cause.contains("recursion depth") => anyhow!("its stack is too deep for py-spy"),
                cause => anyhow!("py-spy cannot read its stack: {cause}"),
            })?;
            // Before 3.11, Python does not note its threads' ids.
            let is_hottest = |thread: &&StackTrace| match thread.os_thread_id {
                Some(id) => Some(id) == hottest,
                None => thread.owns_gil || threads.len() == 1,
            };
            // The oldest thread comes last. After a fork in C, as by uWSGI, it still has the id that it had in the parent.
            let found = threads.iter().find(is_hottest).or(threads.last().filter(|_| is_first_thread));
            Ok(found.map(|thread| frames(&thread.frames)).unwrap_or_default())
        })
    }
}

/// The code that started an event loop is not to blame for what runs in it.
fn frames(found: &[py_spy::Frame]) -> Vec<Frame> {
    let runs_the_loop = |it: &py_spy::Frame| EVENT_LOOP_FILES.iter().any(|end| it.filename.ends_with(end));
    let inside = found.iter().position(|it| runs_the_loop(it) && it.name.contains("run")).unwrap_or(found.len());
    found.iter().enumerate().map(|(depth, it)| frame(it).of_runtime_if(depth > inside)).collect()
}

fn frame(py_spy::Frame { name, filename: path, line, .. }: &py_spy::Frame) -> Frame {
    let is_standard = match path.split_once("/lib/python").or(path.split_once("/lib64/python")) {
        Some((_, below)) if below.starts_with(['2', '3']) => !below.contains("-packages/"),
        _ => {
            let module = path.split(['/', '.']).next().unwrap_or_default();
            path.starts_with("<frozen") || STANDARD_MODULES.split(' ').any(|name| name == module)
        }
    };
    Frame::new(name, path, (*line).try_into().ok()).of_dependency_if(is_launcher(name, path)).of_runtime_if(is_standard)
}
