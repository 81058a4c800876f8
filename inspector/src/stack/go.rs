//! Go 1.18 to 1.26, by the table that its runtime keeps. `crate::go` reads that.

use std::collections::HashMap;

use anyhow::{Result, anyhow};

use super::frame::Frame;
use super::native::NativeCode;
use super::registers::walk_samples;
use super::runtime::{Found, HotThread, Runtime};
use crate::go::{Call, GoTable};
use crate::process::PodProcess;

struct Go<'a> {
    process: &'a PodProcess,
    table: GoTable<'a>,
    /// The folder of the standard library's source. It is empty in a binary that was built with `-trimpath`.
    standard_folder: String,
}

pub fn find(process: &PodProcess) -> Found<'_> {
    let table = GoTable::find(process)?;
    if !table.is_known() {
        return Some(Err(anyhow!("the inspector knows Go 1.18 to 1.26, and this is {}", table.build.version)));
    }
    let standard_folder = table.standard_folder().unwrap_or_default();
    Some(Ok(Box::new(Go { process, table, standard_folder })))
}

impl Runtime for Go<'_> {
    fn stacks(&mut self, thread: &HotThread) -> Result<Vec<Vec<Frame>>> {
        let (mut native, mut names) = (NativeCode::new(self.process, true), HashMap::new());
        Ok(walk_samples(self.process, thread, |position, memory, frames| {
            let address = position.code_address();
            let Some(function) = self.table.function_at(address) else { return native.step(position, memory, frames) };
            let calls = || Vec::from_iter(self.table.calls_at(&function, address).iter().map(|call| self.frame(call)));
            frames.extend_from_slice(names.entry(address).or_insert_with(calls));
            match self.table.frame_size(&function, address).filter(|_| !function.is_outermost)? {
                _ if function.switches_stacks => position.go_caller_on_other_stack(memory),
                size => position.go_caller(size, memory),
            }
        }))
    }
}

impl Go<'_> {
    fn frame(&self, Call { function, file, line }: &Call) -> Frame {
        // The arguments of a generic function have dots and slashes of their own.
        let name = match function.split_once('[').zip(function.rsplit_once(']')) {
            Some(((before, _), (_, after))) => format!("{before}[...]{after}"),
            None => function.clone(),
        };
        let without_module = name.rsplit_once('/').map_or(&*name, |(_, name)| name);
        let is_generated = file.starts_with('<') || file.ends_with("_cgo_gotypes.go");
        let frame = Frame::new(without_module, file, *line).of_dependency_if(file.contains("@v"));
        frame.of_runtime_if(is_generated || self.is_standard(file))
    }

    /// Under `-trimpath`, a file's path begins with its module's, and those of other modules have a version.
    fn is_standard(&self, file: &str) -> bool {
        let main = &self.table.build.main_module;
        let is_of_main = !main.is_empty() && file.strip_prefix(main).is_some_and(|rest| rest.starts_with('/'));
        match self.standard_folder.as_str() {
            "" => !is_of_main && !file.contains("@v") && file.split('/').next().is_some_and(|it| !it.contains('.')),
            folder => file.starts_with(folder),
        }
    }
}
