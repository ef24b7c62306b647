"""Runs short commands whose output matters only as a result or as the reason for a failure."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from . import LabError


def output(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, input=stdin, env=env, capture_output=True, text=True)
    except OSError as error:
        raise LabError(f"cannot run {words[0]}: {error.strerror}") from None
    if result.returncode:
        said = (result.stdout + result.stderr)[-4000:]
        raise LabError(f"`{shlex.join(words)}` ended with status {result.returncode}:\n{said}")
    return result.stdout


def write_script(path: Path, *command: str | Path) -> None:
    """Makes PATH a program that runs the command, followed by its own arguments."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
