"""Runs a command of the binary, which alone knows the flags and checks their values."""
from __future__ import annotations

import enum
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any


class Error(Exception):
    """A refusal. Its text is berth's message, and `code` is one of the HTTP API's error codes."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


@functools.lru_cache(maxsize=None)
def _find_binary() -> str:
    # A notebook's kernel often runs without its environment on the PATH, so the wheel's own record comes first.
    packages = Path(__file__).resolve().parents[1]
    for record in packages.glob("berth-*.dist-info/RECORD"):
        for line in record.read_text(encoding="utf-8").splitlines():
            path = line.rsplit(",", 2)[0]
            if path.endswith("bin/berth") and (packages / path).exists():
                return os.path.normpath(packages / path)
    found = shutil.which("berth")
    if found is None:
        raise Error("there is no program `berth` beside this module or on the PATH", "not_found")
    return found


def is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes)) and getattr(value, "ndim", 1) != 0


def _text_of(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return _text_of(value.value)
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, datetime):
        return value.astimezone().isoformat(timespec="seconds")
    return str(value)


def texts_of(value: Any) -> list[str]:
    return [_text_of(each) for each in value] if is_collection(value) else [_text_of(value)]


def _request_for(command: str, operands: list[str], flags: Mapping[str, object]) -> bytes:
    request: dict[str, Any] = {"command": command, "operands": operands, "switches": {}, "texts": {}, "lists": {}, "mappings": {},
                               "merges_streams": command == "logs"}
    for name, value in flags.items():
        if isinstance(value, bool):
            request["switches"][name] = value
        elif isinstance(value, Mapping):
            request["mappings"][name] = [[_text_of(key), *texts_of(each)] for key, each in value.items() if each is not None]
        elif is_collection(value):
            request["lists"][name] = texts_of(value)
        elif value is not None:
            request["texts"][name] = _text_of(value)
    return json.dumps(request, ensure_ascii=False).encode()


def call(command: str, operands: list[str], flags: Mapping[str, object]) -> str:
    """Returns what the command prints. Its warnings go to sys.stderr as they come."""
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as output:
        request.write(_request_for(command, operands, flags))
        request.seek(0)
        with subprocess.Popen([_find_binary(), "call"], stdin=request, stdout=output, stderr=subprocess.PIPE,
                              encoding="utf-8", errors="replace") as process:
            try:
                for line in process.stderr or ():
                    if line.startswith("{"):
                        raise Error(**json.loads(line))
                    sys.stderr.write(line)
            except BaseException:
                # Only the client ends. Its jobs go on.
                process.kill()
                raise
        output.seek(0)
        text = output.read().decode(errors="replace")
    # `wait` exits like its jobs, and has then printed its answer.
    if process.returncode != 0 and not (command == "wait" and text):
        raise Error(f"`berth {command}` ended with exit code {process.returncode}", "system")
    return text
