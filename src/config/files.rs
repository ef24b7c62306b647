//! Reads files of bounded size, in the encodings that editors and shells save.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::report::{Origin, Report};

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
pub(super) struct Files<'a> {
    host: &'a dyn Host,
    report: &'a Report,
    sources: Vec<PathBuf>,
}

impl<'a> Files<'a> {
    pub fn new(host: &'a dyn Host, report: &'a Report) -> Self {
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

/// UTF-8 or UTF-16 as text with `\n` line ends, or the number of the first line that is neither.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => from_utf16(bytes, u16::from_be_bytes),
        _ => bytes.utf8_chunks().fold(String::new(), |text, chunk| {
            text + chunk.valid() + if chunk.invalid().is_empty() { "" } else { UNREADABLE }
        }),
    };
    let text = text.trim_start_matches('\u{feff}');
    let text =
        if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    match text.lines().position(|line| line.contains(UNREADABLE)) {
        Some(index) => Err(index + 1),
        None => Ok(text),
    }
}

/// Stands for what can't be decoded. No text file holds it.
const UNREADABLE: &str = "\0";

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (pairs, odd) = bytes.as_chunks();
    let units = pairs.iter().copied().map(unit).chain(odd.iter().map(|_| 0));
    char::decode_utf16(units).map(|decoded| decoded.unwrap_or('\0')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_and_line_end_gives_the_same_text() {
        let text = "[Global]\npassword = pä߷\n";
        for mark in ["", "\u{feff}"] {
            for line_end in ["\n", "\r\n", "\r"] {
                let saved = format!("{mark}{}", text.replace('\n', line_end));
                for bytes in [
                    saved.clone().into_bytes(),
                    saved.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                    saved.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                ] {
                    assert_eq!(decode(&bytes).as_deref(), Ok(text), "{bytes:?}");
                }
            }
        }
    }

    #[test]
    fn other_encodings_are_refused_at_their_first_line() {
        assert_eq!(decode(b"[Global]\npassword = p\xe4\n"), Err(2));
        assert_eq!(decode(b"\xff\xfe\0\0[\0\0\0"), Err(1));
        assert_eq!(decode(b"\xff\xfea\0\n\0b"), Err(2));
    }
}
