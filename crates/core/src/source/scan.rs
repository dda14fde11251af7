//! Finding where a JSON value ends, without parsing it.

use runlake_json::json::string_stop;

pub(super) enum Scanned {
    /// The value has this length.
    Closed(usize),
    /// It cannot be JSON.
    Broken,
    /// It goes on past the bytes at hand.
    Open,
}

/// Follows brackets and strings to the end of one value, across any number of buffers.
#[derive(Default)]
pub(super) struct Scan {
    depth: u64,
    /// A bit for each open bracket, innermost lowest: set for an object.
    objects: u128,
    in_string: bool,
    escaped: bool,
    /// The last byte outside a string that was not white space.
    previous: u8,
}

impl Scan {
    pub(super) fn run(&mut self, bytes: &[u8]) -> Scanned {
        let mut at = 0;
        while at < bytes.len() {
            if self.in_string && !self.escaped {
                at = string_stop(bytes, at);
            }
            let Some(&byte) = bytes.get(at) else { break };
            at += 1;
            if self.in_string {
                if byte == b'\n' || byte == 0 {
                    return Scanned::Broken;
                }
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                continue;
            }
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                0 => return Scanned::Broken,
                // After a cut inside a string, the next record's strings look like what lies between strings.
                _ if self.previous == b'"' && !b":,]}".contains(&byte) => return Scanned::Broken,
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    // A bracket where no value may start is the next record, after one cut short.
                    if !matches!(
                        (self.previous, self.objects & 1),
                        (0 | b':' | b'[', _) | (b',', 0)
                    ) {
                        return Scanned::Broken;
                    }
                    self.objects = self.objects << 1 | u128::from(byte == b'{');
                    self.depth += 1;
                }
                b',' | b']' if self.depth == 0 && self.previous != 0 => {
                    return Scanned::Closed(at - 1);
                }
                b'}' | b']' if self.depth <= 1 => return Scanned::Closed(at),
                b'}' | b']' => {
                    self.objects >>= 1;
                    self.depth -= 1;
                }
                _ => {}
            }
            self.previous = byte;
        }
        Scanned::Open
    }
}
