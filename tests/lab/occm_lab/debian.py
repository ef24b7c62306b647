"""Unpacks Debian packages into a directory. Nothing is installed, and no package script runs."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import LabError
from .commands import output

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpack(target: Path, packages: Sequence[str]) -> None:
    """Unpacks the packages, and those of their dependencies that this system lacks."""
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(_apt(Path(scratch)), Path(scratch), target, packages)


def unpack_release(release: str, target: Path, packages: Sequence[str]) -> None:
    """Unpacks another release's packages with all their dependencies, the C library included."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        apt = _apt(scratch)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(
            f"deb [signed-by={KEYRING}] {_mirror()} {release} main\n"
        )
        apt += ["-o", f"Dir::State::status={scratch}/status"]
        apt += ["-o", f"Dir::Etc::SourceList={scratch}/sources.list"]
        apt += ["-o", f"Dir::Etc::SourceParts={scratch}/none"]
        _unpack(apt, scratch, target, packages)


def _apt(scratch: Path) -> list[str]:
    if not shutil.which("apt-get"):
        raise LabError("apt-get is not on PATH; the lab takes several programs from Debian")
    for directory in ("lists", "archives"):
        (scratch / directory / "partial").mkdir(parents=True)
    apt = ["apt-get", "-o", "Debug::NoLocking=true", "-o", f"Dir::Cache={scratch}"]
    return [*apt, "-o", f"Dir::State::Lists={scratch}/lists"]


def _mirror() -> str:
    """Where this system gets Debian 12 from."""
    query = ("--no-release-info", "--format=$(REPO_URI)", "Release: bookworm")
    mirrors = output("apt-get", "indextargets", *query).split()
    if not mirrors:
        raise LabError("apt has no source for bookworm, so the lab finds no Debian mirror")
    return mirrors[0]


def _unpack(apt: list[str], scratch: Path, target: Path, packages: Sequence[str]) -> None:
    output(*apt, "update")
    options = ("--yes", "--download-only", "--reinstall", "--no-install-recommends")
    output(*apt, "install", *options, *packages)
    for package in (scratch / "archives").glob("*.deb"):
        output("dpkg-deb", "--extract", package, target)
