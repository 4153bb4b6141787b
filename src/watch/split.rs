//! Cuts a stream of JSON into objects as it arrives, so that only one is in memory at a time.
//!
//! It finds boundaries and nothing more; whether the pieces are valid is for their decoder to say.

use bytes::{Bytes, BytesMut};

/// etcd takes 1.5 MiB by default, which JSON can make six times as long.
const MAX_OBJECT_BYTES: usize = 16 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("an object is larger than {MAX_OBJECT_BYTES} bytes")]
    TooLarge,
    #[error("its brackets do not match")]
    Unbalanced,
}

#[derive(Default)]
pub struct Splitter {
    /// The brackets that enclose the objects that we want.
    container: &'static [u8],
    buffer: BytesMut,
    /// How much of the buffer has been scanned.
    position: usize,
    /// The brackets that are open around the objects.
    open: Vec<u8>,
    /// The depth within the object that begins the buffer; zero between objects.
    depth: usize,
    in_string: bool,
    envelope: Vec<u8>,
}

impl Splitter {
    /// For a list: yields the objects in the arrays of one enclosing object.
    pub fn items() -> Self {
        Self {
            container: b"{[",
            ..Self::default()
        }
    }

    /// For a watch: yields each top-level object.
    pub fn events() -> Self {
        Self::default()
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next whole object, or `None` until more has been pushed.
    pub fn next_object(&mut self) -> Result<Option<Bytes>, Malformed> {
        while let Some(byte) = self.next_bracket() {
            let opens = matches!(byte, b'{' | b'[');
            if self.depth > 0 {
                self.depth = if opens {
                    self.depth + 1
                } else {
                    self.depth - 1
                };
                if self.depth == 0 {
                    let length = std::mem::take(&mut self.position);
                    return Ok(Some(self.buffer.split_to(length).freeze()));
                }
            } else if byte == b'{' && self.open == self.container {
                self.keep_in_envelope(self.position - 1);
                self.depth = 1;
            } else if opens {
                self.open.push(byte);
            } else {
                self.open.pop().ok_or(Malformed::Unbalanced)?;
            }
        }
        if self.depth == 0 {
            self.keep_in_envelope(self.position.min(self.buffer.len()));
        }
        if self.buffer.is_empty() {
            // Lets go of the room that a large object took.
            self.buffer = BytesMut::new();
        }
        if self.buffer.len() + self.envelope.len() > MAX_OBJECT_BYTES {
            return Err(Malformed::TooLarge);
        }
        Ok(None)
    }

    /// What stood around the objects of a list, which is JSON with the arrays emptied.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn keep_in_envelope(&mut self, length: usize) {
        let text = self.buffer.split_to(length);
        self.position -= length;
        if self.container.is_empty() {
            return;
        }
        // The commas between the objects go with them.
        let is_separator = |envelope: &[u8], byte: u8| {
            (byte == b',' || byte.is_ascii_whitespace()) && envelope.last() == Some(&b'[')
        };
        for byte in text {
            if !is_separator(&self.envelope, byte) {
                self.envelope.push(byte);
            }
        }
    }

    /// Scans to just past the next bracket that is not in a string.
    fn next_bracket(&mut self) -> Option<u8> {
        loop {
            // After a backslash at the end of a chunk, the position lies beyond it.
            let rest = self.buffer.get(self.position..)?;
            let found = if self.in_string {
                memchr::memchr2(b'"', b'\\', rest)
            } else {
                rest.iter()
                    .position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']'))
            };
            let Some(offset) = found else {
                self.position = self.buffer.len();
                return None;
            };
            self.position += offset + 1;
            match rest[offset] {
                b'\\' => self.position += 1,
                b'"' => self.in_string = !self.in_string,
                bracket => return Some(bracket),
            }
        }
    }
}
