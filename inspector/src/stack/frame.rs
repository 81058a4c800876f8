//! One call in a stack.

use std::fmt;

use crate::inspection::MAX_FRAME_BYTES;

const MAX_FILE_BYTES: usize = 60;
/// This leaves room in a frame for the file, the line and the brackets.
const MAX_FUNCTION_BYTES: usize = MAX_FRAME_BYTES - MAX_FILE_BYTES - 16;
/// Package managers put each dependency in a folder below one of these.
const DEPENDENCY_FOLDERS: [&str; 6] =
    ["/node_modules/", "/site-packages/", "/dist-packages/", "/gems/", "/pkg/mod/", "/registry/src/"];
/// The package managers of these languages also use `vendor`. In others, a folder of that name may well be the owner's.
const VENDORED_FILES: [&str; 3] = [".go", ".php", ".rs"];
/// Python and Ruby give these names to code that a library makes from a string, as for a dataclass or a template.
const GENERATED_FILES: [&str; 3] = ["<string>", "(erb)", "(eval"];
/// Many folders of one program have a file of such a name.
const COMMON_NAMES: [&str; 3] = ["index.", "__init__.", "mod."];

/// Whose code a frame runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Own,
    Dependency,
    /// The language's runtime or standard library.
    Runtime,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub function: String,
    /// The end of its path: from the package on for a dependency, and else the file's name, with its folder if that is needed.
    pub file: String,
    pub line: Option<u32>,
    pub is_named: bool,
    pub origin: Origin,
}

impl Frame {
    /// The path says whether it is a dependency's.
    pub fn new(function: &str, path: &str, line: Option<u32>) -> Frame {
        // A source map's paths may be relative.
        let rooted = format!("/{path}");
        let vendor = VENDORED_FILES.iter().any(|end| path.ends_with(end)).then_some("/vendor/");
        let folders = DEPENDENCY_FOLDERS.into_iter().chain(vendor);
        let in_package = folders.filter_map(|folder| Some(rooted.rsplit_once(folder)?.1)).min_by_key(|it| it.len());
        let name = path.rsplit('/').next().unwrap_or(path);
        let parts = if COMMON_NAMES.iter().any(|start| name.starts_with(start)) { 2 } else { 1 };
        let start = path.rmatch_indices('/').nth(parts - 1).map_or(0, |(at, _)| at + 1);
        let file = in_package.unwrap_or(&path[start..]);
        Frame {
            function: function[..function.floor_char_boundary(MAX_FUNCTION_BYTES)].into(),
            file: file[file.ceil_char_boundary(file.len().saturating_sub(MAX_FILE_BYTES))..].into(),
            line: line.filter(|line| *line > 0),
            is_named: true,
            origin: if in_package.is_some() { Origin::Dependency } else { Origin::Own },
        }
    }

    /// For code whose function is not known.
    pub fn unnamed(path: &str) -> Frame {
        Frame { is_named: false, ..Frame::new("?", path, None) }
    }

    /// For code of the runtime that has no file.
    pub fn built_in(function: &str) -> Frame {
        Frame::new(function, "", None).of_runtime_if(true)
    }

    pub fn with_file(self, file: &str) -> Frame {
        Frame { file: file[..file.floor_char_boundary(MAX_FILE_BYTES)].into(), ..self }
    }

    pub fn of_runtime_if(self, is_so: bool) -> Frame {
        Frame { origin: if is_so { Origin::Runtime } else { self.origin }, ..self }
    }

    pub fn of_dependency_if(self, is_so: bool) -> Frame {
        Frame { origin: if is_so { self.origin.max(Origin::Dependency) } else { self.origin }, ..self }
    }
}

/// The index of the innermost frame that is in one of the owner's files. Generated code comes next, and then a dependency's.
pub fn location_in(stack: &[Frame]) -> Option<usize> {
    let is_generated = |frame: &Frame| GENERATED_FILES.iter().any(|start| frame.file.starts_with(start));
    let candidates = stack.iter().enumerate().filter(|(_, frame)| frame.origin != Origin::Runtime);
    candidates.min_by_key(|(_, frame)| (frame.origin, is_generated(frame))).map(|(index, _)| index)
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Frame { function, file, .. } = self;
        match self.line {
            _ if file.is_empty() => write!(f, "{function}"),
            Some(line) => write!(f, "{function} ({file}:{line})"),
            None => write!(f, "{function} ({file})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enough_of_the_path_is_kept_to_tell_the_owners_file_from_a_dependencys() {
        let shown = |path: &str| Some(Frame::new("f", path, None)).map(|frame| (frame.file, frame.origin)).unwrap();
        assert_eq!(shown("/app/src/cart.js"), ("cart.js".into(), Origin::Own));
        assert_eq!(shown("/app/cart/index.js"), ("cart/index.js".into(), Origin::Own));
        assert_eq!(shown("index.js"), ("index.js".into(), Origin::Own));
        let nested = "/app/node_modules/a/node_modules/express/index.js";
        assert_eq!(shown(nested), ("express/index.js".into(), Origin::Dependency));
        assert_eq!(shown("node_modules/spin/index.js"), ("spin/index.js".into(), Origin::Dependency));
        assert_eq!(
            ["/app/vendor/a/b.go", "/app/vendor/a/b.js"].map(|it| shown(it).1),
            [Origin::Dependency, Origin::Own]
        );
        assert_eq!(shown("/app/vendor/bundle/ruby/3.3.0/gems/rack-3.1/lib/rack.rb").0, "rack-3.1/lib/rack.rb");
    }
}
