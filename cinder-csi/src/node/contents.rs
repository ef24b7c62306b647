//! What a device holds.
//!
//! `blkid` says "nothing" also of a device that it can't read, and of a filesystem that has lost
//! only its first superblock. So that answer is never taken alone.

use std::{
    collections::HashMap, fs::File, iter, os::unix::fs::FileExt, path::Path, process::Command,
};

use openstack_client::VolumeId;

use super::{Context, disks::Device, tools};
use crate::error::{Code, Result};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const BLOCK: u64 = 4 * KIB;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Contents {
    /// By `blkid`'s name for it, such as `ext4`.
    Filesystem(String),
    /// Partitions, LVM, LUKS and the like.
    Other(String),
    /// No signature, but a superblock further in.
    DamagedFilesystem { kind: &'static str, offset: u64 },
    /// No signature and no superblock, and not all zeros.
    Unrecognized { offset: u64 },
    /// Zeros, wherever filesystems keep superblocks.
    Blank,
    /// What our own `mkfs` left when it was killed. It has never been mounted.
    UnfinishedFormat,
}

pub fn read(device: &Device, volume: &VolumeId) -> Result<Contents> {
    let signature = signature(&device.path)?;
    if FormatMark::of(device, volume)?.is_present()? {
        let is_unfinished = match &signature {
            None => true,
            Some(Contents::Filesystem(kind)) if kind == "xfs" => {
                is_unfinished_xfs(&read_block(device, 0)?)
            }
            Some(_) => false,
        };
        if is_unfinished {
            return Ok(Contents::UnfinishedFormat);
        }
    }
    match signature {
        Some(contents) => Ok(contents),
        None => search(device),
    }
}

/// `None` also if `blkid` can't read the device.
pub(super) fn signature(device: &Path) -> Result<Option<Contents>> {
    let mut blkid = Command::new("blkid");
    let output = tools::output(blkid.args(["--probe", "--output", "export"]).arg(device))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let tags: HashMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
    Ok(Some(match (output.status.code(), tags.get("PTTYPE"), tags.get("TYPE")) {
        (Some(2), ..) => return Ok(None),
        (Some(8), ..) => Contents::Other("several signatures".to_owned()),
        (Some(0), Some(table), Some(kind)) => {
            Contents::Other(format!("both a partition table ({table}) and {kind}"))
        }
        (Some(0), Some(table), None) => Contents::Other(format!("a partition table ({table})")),
        (Some(0), None, Some(&kind)) if tags.get("USAGE") == Some(&"filesystem") => {
            Contents::Filesystem(kind.to_owned())
        }
        (Some(0), None, kind) => Contents::Other(kind.copied().unwrap_or("a signature").to_owned()),
        _ => return Err(tools::failure(&blkid, &output)),
    }))
}

pub fn search(device: &Device) -> Result<Contents> {
    let mut contents = Contents::Blank;
    for offset in superblock_offsets(device.size()?) {
        let block = read_block(device, offset)?;
        if let Some(kind) = superblock_kind(&block) {
            return Ok(Contents::DamagedFilesystem { kind, offset });
        }
        if contents == Contents::Blank && block.iter().any(|byte| *byte != 0) {
            contents = Contents::Unrecognized { offset };
        }
    }
    Ok(contents)
}

/// The starts of the blocks that may hold a superblock, or a copy of one.
fn superblock_offsets(size: u64) -> impl Iterator<Item = u64> {
    let run = |start: u64| (start..start + MIB).step_by(BLOCK as usize);
    // Partition tables, RAID and ZFS also use the end.
    let ends = run(0).chain(run(size.saturating_sub(MIB)));
    // ext has copies in the groups that are powers of 3, 5 and 7, with blocks of 1, 2 or 4 KiB.
    let powers = |base: u64| iter::successors(Some(1_u64), move |it| Some(it * base)).take(5);
    let groups = move || [3, 5, 7].into_iter().flat_map(powers);
    let ext = [8 * MIB, 32 * MIB, 128 * MIB]
        .into_iter()
        .flat_map(move |it| groups().map(move |group| group * it));
    // xfs has one in each allocation group: a fraction of its first size, which was whole GiB.
    let fractions = (1..32).map(move |part| size / 32 * part / BLOCK * BLOCK);
    let quarters = (1..64).map(|quarter| quarter * GIB / 4);
    let xfs = fractions.chain(quarters).chain((16..=1024).map(|gib| gib * GIB));
    // btrfs has one at 64 MiB, and one at 256 GiB, which is among those.
    ends.chain(ext).chain(xfs).chain([64 * MIB]).filter(move |offset| offset + BLOCK <= size)
}

fn superblock_kind(block: &[u8]) -> Option<&'static str> {
    let has = |at: usize, bytes: &[u8]| block.get(at..at + bytes.len()) == Some(bytes);
    // Two bytes of magic would turn up in noise, so the upper bytes of two small numbers count too.
    let is_ext_at =
        |at: usize| has(at + 56, &[0x53, 0xef]) && has(at + 25, &[0; 3]) && has(at + 77, &[0; 3]);
    if is_ext_at(0) || is_ext_at(1024) {
        Some("ext")
    } else if has(0, b"XFSB") {
        Some("xfs")
    } else {
        has(64, b"_BHRfS_M").then_some("btrfs")
    }
}

/// `mkfs.xfs` writes its superblock first, with a flag that the kernel refuses to mount.
fn is_unfinished_xfs(block: &[u8]) -> bool {
    const IN_PROGRESS: usize = 126;
    block.get(IN_PROGRESS) == Some(&1)
}

fn read_block(device: &Device, offset: u64) -> Result<Vec<u8>> {
    let mut block = vec![0; BLOCK as usize];
    device.file.read_exact_at(&mut block, offset).map_err(|error| {
        device.rescan();
        Code::Unavailable.error(format_args!(
            "can't read {device} at byte {offset}, so it is left alone: {error}"
        ))
    })?;
    Ok(block)
}

/// A block that is on the device from just before `mkfs` until just before the first mount. It
/// tells a format that was cut short from a filesystem that was damaged.
pub struct FormatMark<'a> {
    device: &'a Device,
    offset: u64,
    block: Vec<u8>,
}

impl<'a> FormatMark<'a> {
    pub fn of(device: &'a Device, volume: &VolumeId) -> Result<Self> {
        let mut block = format!("cinder-csi-plugin is formatting {volume}\n").into_bytes();
        block.resize(BLOCK as usize, 0);
        // Free space in a new filesystem, which no mkfs wipes, and the same after an expansion.
        let offset = device.size()?.min(GIB).saturating_sub(5 * MIB) / BLOCK * BLOCK;
        Ok(Self { device, offset, block })
    }

    fn is_present(&self) -> Result<bool> {
        Ok(read_block(self.device, self.offset)? == self.block)
    }

    pub fn set(&self) -> Result<()> {
        self.write(&self.block)
    }

    pub fn clear(&self) -> Result<()> {
        if self.is_present()? { self.write(&[0; BLOCK as usize]) } else { Ok(()) }
    }

    fn write(&self, block: &[u8]) -> Result<()> {
        let file = File::options().write(true).open(&self.device.path);
        let written = file
            .and_then(|file| file.write_all_at(block, self.offset).and_then(|()| file.sync_data()));
        written.context(format_args!("write to {}", self.device))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_covers_the_usual_copies_and_is_bounded() {
        let offsets: Vec<_> = superblock_offsets(300 * GIB).collect();
        for copy in
            [0, 64 * KIB, 8 * MIB, 64 * MIB, 128 * MIB, 75 * GIB, 256 * GIB, 300 * GIB - BLOCK]
        {
            assert!(offsets.contains(&copy), "{copy}");
        }
        assert!(superblock_offsets(u64::MAX / 2).count() < 2000);
        assert!(superblock_offsets(MIB / 2).all(|offset| offset < MIB / 2));
    }

    #[test]
    fn noise_holds_no_superblock() {
        let (mut random, mut block) = (fastrand::Rng::with_seed(1), [0; BLOCK as usize]);
        for _ in 0..1000 {
            random.fill(&mut block);
            block[56..58].copy_from_slice(&[0x53, 0xef]);
            assert_eq!(superblock_kind(&block), None);
        }
    }
}
