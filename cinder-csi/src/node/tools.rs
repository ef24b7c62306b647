//! The programs that identify, make, check and grow filesystems.

use std::{
    path::Path,
    process::{Command, Output, Stdio},
};

use super::Context;
use crate::{
    capability::{FsType, MkfsOptions},
    error::{Code, Error, Result},
};

pub const PROGRAMS: [&str; 8] =
    ["blkid", "mkfs.ext4", "e2fsck", "resize2fs", "mkfs.xfs", "xfs_growfs", "mkfs.btrfs", "btrfs"];
const LONGEST_QUOTE: usize = 500;

pub(super) fn label(device: &Path) -> Result<String> {
    let output = output(
        Command::new("blkid").args(["--probe", "--output=value", "--match-tag=LABEL"]).arg(device),
    )?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(super) fn mkfs(device: &Path, fs_type: &FsType, options: &MkfsOptions) -> Result<()> {
    run(Command::new(format!("mkfs.{fs_type}"))
        .args(mkfs_arguments(fs_type, &options.0))
        .arg(device))
}

/// The defaults skip the discard, which takes minutes on a large Ceph volume, and use no feature
/// that Linux 5.4 lacks, since a volume may move to any node. The class's own options win.
fn mkfs_arguments(fs_type: &FsType, own: &[String]) -> Vec<String> {
    let mut own = own.to_vec();
    let mentions = |word: &str| own.iter().any(|option| option.contains(word));
    let defaults = match fs_type.as_str() {
        "xfs" => {
            // mkfs.xfs refuses a feature that is named twice.
            let features = [["-m", "bigtime=0"], ["-m", "inobtcount=0"], ["-i", "nrext64=0"]];
            let unnamed =
                features.into_iter().filter(|[_, it]| !mentions(it.trim_end_matches("=0")));
            ["-f", "-K"].into_iter().chain(unnamed.flatten()).collect()
        }
        "btrfs" => vec!["-f", "-K"],
        _ if fs_type.is_ext() => {
            // mke2fs reads only its last -E.
            if let Some(at) = own.iter().rposition(|option| option.starts_with("-E")) {
                let (at, start) = if own[at] == "-E" { (at + 1, 0) } else { (at, 2) };
                own.get_mut(at).into_iter().for_each(|list| list.insert_str(start, "nodiscard,"));
            }
            vec!["-F", "-m0", "-E", "nodiscard", "-O", "^orphan_file"]
        }
        _ => Vec::new(),
    };
    defaults.into_iter().map(str::to_owned).chain(own).collect()
}

/// Makes the repairs that are safe unattended. xfs and btrfs do that as they are mounted.
pub(super) fn fsck(device: &Path, fs_type: &FsType) -> Result<()> {
    if !fs_type.is_ext() {
        return Ok(());
    }
    let mut e2fsck = Command::new("e2fsck");
    let output = output(e2fsck.arg("-p").arg(device))?;
    match output.status.code() {
        Some(0) => {}
        Some(1..=3) => {
            tracing::warn!("e2fsck has repaired {}: {}", device.display(), quote(&output))
        }
        // As upstream's driver does, this leaves a filesystem that is newer than e2fsck to the kernel.
        Some(_) if quote(&output).contains("unsupported feature") => {
            tracing::warn!("{}", failure(&e2fsck, &output))
        }
        _ => return Err(failure(&e2fsck, &output).and("take a snapshot, and run e2fsck by hand")),
    }
    Ok(())
}

pub(super) fn can_grow(fs_type: &str) -> bool {
    matches!(fs_type, "ext3" | "ext4" | "xfs" | "btrfs")
}

/// Grows a mounted filesystem to the size of its device, unless it has that already.
pub(super) fn grow(device: &Path, mount_point: &Path, fs_type: &str) -> Result<()> {
    match fs_type {
        "ext3" | "ext4" => run(Command::new("resize2fs").arg(device)).map_err(|error| {
            if error.message.contains("Permission denied") {
                return error.and(
                    "the node plugin needs CAP_SYS_RESOURCE, and a filesystem without errors",
                );
            }
            error
        }),
        "xfs" => run(Command::new("xfs_growfs").arg("-d").arg(mount_point)),
        "btrfs" => {
            run(Command::new("btrfs").args(["filesystem", "resize", "max"]).arg(mount_point))
        }
        other => Err(Code::FailedPrecondition
            .error(format_args!("only ext3, ext4, xfs and btrfs can grow, and not {other}"))),
    }
}

fn run(command: &mut Command) -> Result<()> {
    let output = output(command)?;
    if output.status.success() { Ok(()) } else { Err(failure(command, &output)) }
}

pub(super) fn output(command: &mut Command) -> Result<Output> {
    tracing::debug!("running {}", line(command));
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).output();
    output.context(format_args!("run {}", command.get_program().display()))
}

pub(super) fn failure(command: &Command, output: &Output) -> Error {
    Code::Internal.error(format_args!(
        "`{}` ended with {}: {}",
        line(command),
        output.status,
        quote(output)
    ))
}

fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// The start of what a program has said, on one line.
fn quote(output: &Output) -> String {
    let text =
        [&output.stderr, &output.stdout].map(|bytes| String::from_utf8_lossy(bytes)).join(" ");
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_QUOTE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_classs_options_change_only_what_they_name() {
        const EXT: &str = "-F -m0 -E nodiscard -O ^orphan_file";
        for (fs_type, own, expected) in [
            ("ext4", "", EXT.to_owned()),
            ("ext4", "-E stride=8 -m 1", format!("{EXT} -E nodiscard,stride=8 -m 1")),
            ("ext3", "-Ediscard", format!("{EXT} -Enodiscard,discard")),
            ("ext4", "-E", format!("{EXT} -E")),
            ("xfs", "-m bigtime=1", "-f -K -m inobtcount=0 -i nrext64=0 -m bigtime=1".into()),
            ("f2fs", "-l data", "-l data".into()),
        ] {
            let own: MkfsOptions = own.parse().unwrap();
            assert_eq!(mkfs_arguments(&fs_type.parse().unwrap(), &own.0).join(" "), expected);
        }
    }
}
