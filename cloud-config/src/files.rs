//! Reads files of bounded size, in the encodings that editors and shells save.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::report::{Diagnostics, Origin};

const MIB: usize = 1 << 20;
const MAX_TEXT_MIB: usize = 1;
/// A distribution's whole bundle of roots comes close to one.
const MAX_PEM_MIB: usize = 8;

/// Where files and environment variables come from.
pub trait Host {
    fn variable(&self, name: &str) -> Option<String>;

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;
}

/// This machine's files, and this process's variables.
pub struct ThisHost;

impl Host for ThisHost {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(path)?))
    }
}

/// Remembers what was read, and reports what couldn't be at `named_at`, where its path came from.
pub struct Files<'a> {
    host: &'a dyn Host,
    report: &'a Diagnostics,
    sources: Vec<PathBuf>,
}

impl<'a> Files<'a> {
    pub fn new(host: &'a dyn Host, report: &'a Diagnostics) -> Self {
        Self { host, report, sources: Vec::new() }
    }

    pub fn into_sources(self) -> Vec<PathBuf> {
        self.sources
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.host.variable(name).filter(|value| !value.is_empty())
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        self.host.open(path).is_ok()
    }

    pub fn text(&mut self, path: &Path, named_at: &Origin) -> Option<String> {
        let bytes = self.bytes(path, named_at, MAX_TEXT_MIB)?;
        let report = |line| {
            let message = "this line is not UTF-8 text; save the file as UTF-8";
            self.report.error(&Origin::Line(path.into(), line), message);
        };
        decode(&bytes).map_err(report).ok()
    }

    /// Whatever stands between PEM blocks is skipped later, so it may be in any encoding.
    pub fn pem(&mut self, path: &Path, named_at: &Origin) -> Option<Vec<u8>> {
        let bytes = self.bytes(path, named_at, MAX_PEM_MIB)?;
        Some(decode(&bytes).map_or(bytes, String::into_bytes))
    }

    fn bytes(&mut self, path: &Path, named_at: &Origin, max_mib: usize) -> Option<Vec<u8>> {
        let limit = max_mib * MIB;
        let mut bytes = Vec::new();
        let read = |file: Box<dyn Read + '_>| file.take(limit as u64 + 1).read_to_end(&mut bytes);
        let cause = match self.host.open(path).and_then(read) {
            Ok(length) if length <= limit => {
                if !self.sources.iter().any(|source| source == path) {
                    self.sources.push(path.to_owned());
                }
                return Some(bytes);
            }
            Ok(_) => format!("it is larger than {max_mib} MiB"),
            Err(error) => error.to_string(),
        };
        match named_at {
            Origin::File(file) if **file == *path => {
                self.report.error(named_at, format_args!("can't read the file: {cause}"));
            }
            _ => self.report.error(named_at, format_args!("can't read {path:?}: {cause}")),
        }
        None
    }
}

/// UTF-8, or UTF-16 with its byte order mark, as text with `\n` line ends. The error is the number
/// of the first line that is neither.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_unreadable = |c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER);
    match text.lines().position(|line| line.contains(is_unreadable)) {
        Some(index) => Err(index + 1),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        let text = "[Global]\npassword = pä߷\n";
        for line_end in ["\n", "\r\n", "\r"] {
            let plain = text.replace('\n', line_end);
            let marked = format!("\u{feff}{plain}");
            for bytes in [
                plain.into_bytes(),
                marked.clone().into_bytes(),
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ] {
                assert_eq!(decode(&bytes).as_deref(), Ok(text), "{bytes:?}");
            }
        }
    }

    #[test]
    fn other_encodings_are_refused_at_their_first_line() {
        assert_eq!(decode(b"[Global]\npassword = p\xe4\n"), Err(2));
        assert_eq!(decode(b"[\0G\0"), Err(1));
        assert_eq!(decode(b"\xff\xfe\0\0[\0\0\0"), Err(1));
        assert_eq!(decode(b"\xff\xfea\0\n\0b"), Err(2));
    }
}
