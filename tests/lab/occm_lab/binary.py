"""Builds the controller as the Dockerfile does, but unoptimized, which is minutes sooner."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from . import LabError
from .layout import PROJECT

NAME = "openstack-cloud-controller-manager"


def _cargo(*arguments: str) -> str:
    # Under `cargo test` these describe the test's package, and would make dependencies rebuild.
    inherited = ("CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_EXE_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(inherited)}
    command = [os.environ.get("CARGO", "cargo"), *arguments]
    if not shutil.which(command[0]):
        raise LabError("cargo is not on PATH, and the controller has to be built")
    result = subprocess.run(
        command, cwd=PROJECT, env=environment, stdout=subprocess.PIPE, text=True
    )
    if result.returncode:
        raise LabError(f"`cargo {arguments[0]}` failed with status {result.returncode}")
    return result.stdout


def fetch_dependencies() -> None:
    """For builds inside a cluster's namespaces, from which no registry can be reached."""
    if shutil.which("cargo"):
        _cargo("fetch", "--locked", "--quiet", "--target=host-tuple")


def build() -> Path:
    options = ("--locked", f"--bin={NAME}", "--message-format=json-render-diagnostics")
    messages = _cargo("rustc", *options, "--", "-Ctarget-feature=+crt-static").splitlines()
    built = Path([path for line in messages if (path := json.loads(line).get("executable"))][-1])
    # The next `cargo build` or `cargo test` puts a dynamic binary in its place.
    return Path(shutil.copy(built, built.with_suffix(".static")))
