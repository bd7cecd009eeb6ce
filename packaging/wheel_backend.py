"""Makes the wheel: the Python module, with the binary as its script.

pip calls this to install from source. packaging/build runs it with the portable binary: BINARY DIRECTORY.
"""
from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "berth-" + re.findall(r"project\(berth VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))[0]
METADATA = f"""Metadata-Version: 2.1
Name: berth
Version: {NAME.split("-")[1]}
Summary: A GPU job scheduler that packs jobs onto cards, and says why a job waits
License: MIT
Requires-Python: >=3.9
"""


def record_of(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(binary: Path, system: str, directory: Path) -> Path:
    tag = f"py3-none-{system}_{platform.machine()}"
    script, record = f"{NAME}.data/scripts/berth", f"{NAME}.dist-info/RECORD"
    files = {f"berth/{file.name}": file.read_bytes() for file in sorted((ROOT / "python/berth").iterdir()) if file.is_file()}
    files[script] = binary.read_bytes()
    files[f"{NAME}.dist-info/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{NAME}.dist-info/METADATA"] = METADATA.encode()
    files[f"{NAME}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: berth\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files[record] = ("".join(record_of(*file) for file in files.items()) + f"{record},,\n").encode()
    wheel = directory / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == script else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as build:
        subprocess.run(["cmake", "--preset", "default", "-B", build, "-DBERTH_TESTS=OFF", "-DBERTH_WERROR=OFF"], cwd=ROOT, check=True)
        subprocess.run(["cmake", "--build", build, "--parallel", str(len(os.sched_getaffinity(0))), "--target", "berth"], check=True)
        return pack(Path(build, "bin/berth"), "linux", Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    subprocess.run(["git", "archive", f"--prefix={NAME}/", f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}", "-o", archive, "HEAD"],
                   cwd=ROOT, check=True)
    return archive.name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), "manylinux_2_28", Path(sys.argv[2]))
