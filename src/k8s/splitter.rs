//! Cuts a stream of JSON into its objects, so that a list of any size costs the memory of one.

use crate::k8s::connection::Failure;

/// Several times what etcd stores.
const MAX_OBJECT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Splitter {
    /// The depth at which the wanted objects open.
    level: usize,
    depth: usize,
    /// Whether what is open just above `level` is an array.
    in_array: bool,
    in_string: bool,
    escaped: bool,
    in_object: bool,
    object: Vec<u8>,
    envelope: Vec<u8>,
}

impl Splitter {
    /// For the `items` of a list.
    pub fn of_list() -> Splitter {
        Splitter { level: 2, ..Splitter::default() }
    }

    /// For the events of a watch.
    pub fn of_stream() -> Splitter {
        Splitter { in_array: true, ..Splitter::default() }
    }

    /// The list with its items taken out.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    pub fn feed(&mut self, chunk: &[u8], each: &mut dyn FnMut(&[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut start = 0;
        for (at, &byte) in chunk.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' if self.depth == self.level && self.in_array => {
                    (self.in_object, start, self.depth) = (true, at, self.depth + 1)
                }
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == self.level {
                        self.in_array = byte == b'[';
                    }
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.in_object && self.depth == self.level {
                self.in_object = false;
                self.object.extend_from_slice(&chunk[start..=at]);
                each(&std::mem::take(&mut self.object))?;
            } else if !self.in_object && (self.depth != self.level || !self.in_array || byte == b'[') {
                self.envelope.push(byte);
            }
        }
        if self.in_object {
            self.object.extend_from_slice(&chunk[start..]);
        }
        match self.object.len() + self.envelope.len() {
            ..MAX_OBJECT_BYTES => Ok(()),
            _ => Err(Failure::new("the answer holds an object of over 16 MiB")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(mut splitter: Splitter, text: &str, size: usize) -> (Vec<String>, String) {
        let mut objects = Vec::new();
        for chunk in text.as_bytes().chunks(size) {
            splitter
                .feed(chunk, &mut |object| {
                    objects.push(String::from_utf8(object.to_vec()).unwrap());
                    Ok(())
                })
                .unwrap();
        }
        (objects, String::from_utf8(splitter.envelope).unwrap())
    }

    #[test]
    fn objects_come_out_whole_wherever_the_chunks_end() {
        let items = [r#"{"a":"}\"]{\\","b":[{"c":{}}]}"#, "{}"];
        let list = format!(r#"{{"metadata":{{"x":{{}}}},"items":[{}],"kind":"[{{"}}"#, items.join(", "));
        for size in 1..=list.len() {
            let (objects, envelope) = split(Splitter::of_list(), &list, size);
            assert_eq!(objects, items);
            assert_eq!(envelope, r#"{"metadata":{"x":{}},"items":[],"kind":"[{"}"#);
            assert_eq!(split(Splitter::of_stream(), &items.join("\n"), size), (objects, String::new()));
        }
    }
}
