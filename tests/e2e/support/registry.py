"""A real registry on loopback, and small images for it that hold a static busybox."""
import gzip
import hashlib
import io
import json
import socket
import subprocess
import tarfile
from urllib.request import Request, urlopen

from harness import eventually

DOCKER = "application/vnd.docker."


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def busybox_layer():
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        def add(name, kind, mode=0o755, target=""):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, mode, target
            archive.addfile(entry)

        add("bin", tarfile.DIRTYPE)
        add("tmp", tarfile.DIRTYPE, 0o1777)
        archive.add("/bin/busybox", "bin/busybox")
        for name in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
            add(f"bin/{name}", tarfile.SYMTYPE, target="busybox")
    return layer.getvalue()


class Registry:
    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        config = directory / "registry.yml"
        config.write_text(json.dumps({"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(directory / "images")}},
                                      "http": {"addr": self.address}}))
        self.process = subprocess.Popen(["docker-registry", "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.layer = busybox_layer()
        eventually(self._answers)

    def _answers(self):
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", self.port)) == 0

    def _upload(self, repository, kind, content):
        place = urlopen(Request(f"http://{self.address}/v2/{repository}/blobs/uploads/", b"")).headers["Location"]
        urlopen(Request(f"{place}&digest={digest_of(content)}", content, {"Content-Type": "application/octet-stream"}, method="PUT"))
        return {"mediaType": DOCKER + kind, "digest": digest_of(content), "size": len(content)}

    def push(self, repository, *variables, more_layers=(), **settings):
        """Moves the tag 1 to a new image. Returns its name and its digest."""
        layers = [self.layer, *more_layers]
        config = {"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin", *variables], **settings},
                  "rootfs": {"type": "layers", "diff_ids": list(map(digest_of, layers))},
                  "history": [{"created_by": "a test"}] * len(layers)}
        kind = DOCKER + "distribution.manifest.v2+json"
        manifest = json.dumps({
            "schemaVersion": 2, "mediaType": kind,
            "config": self._upload(repository, "container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._upload(repository, "image.rootfs.diff.tar.gzip", gzip.compress(layer, mtime=0))
                       for layer in layers]}).encode()
        urlopen(Request(f"http://{self.address}/v2/{repository}/manifests/1", manifest, {"Content-Type": kind}, method="PUT"))
        return f"{self.address}/{repository}:1", digest_of(manifest)

    def close(self):
        self.process.kill()
        self.process.wait()
