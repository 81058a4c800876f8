//! One call in a stack.

use std::fmt;

use crate::inspection::MAX_FRAME_BYTES;

const MAX_FILE_BYTES: usize = 60;
/// That leaves room for the file, the line and the brackets.
const MAX_FUNCTION_BYTES: usize = MAX_FRAME_BYTES - MAX_FILE_BYTES - 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub function: String,
    /// Without its folder.
    file: String,
    line: Option<u32>,
    pub is_named: bool,
    /// Whether it belongs to the language's runtime or standard library.
    pub is_library: bool,
}

impl Frame {
    pub fn new(function: &str, path: &str, line: Option<u32>) -> Frame {
        let file = path.rsplit('/').next().unwrap_or(path);
        Frame {
            function: function[..function.floor_char_boundary(MAX_FUNCTION_BYTES)].into(),
            file: file[..file.floor_char_boundary(MAX_FILE_BYTES)].into(),
            line: line.filter(|line| *line > 0),
            is_named: true,
            is_library: false,
        }
    }

    /// For code whose function is not known.
    pub fn unnamed(path: &str) -> Frame {
        Frame { is_named: false, ..Frame::new("?", path, None) }
    }

    pub fn in_library(self, is_library: bool) -> Frame {
        Frame { is_library, ..self }
    }

    pub fn is_own(&self) -> bool {
        self.is_named && !self.is_library
    }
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
