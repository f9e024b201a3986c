"""Tiny packages, and directories that a web server can offer as registries of them."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path


def tar(files, mode="w:gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def npm_package(name, version, program):
    """Its program prints its own name and version."""
    manifest = {"name": name, "version": version, "bin": {program: "run"}}
    script = f"#!/bin/sh\necho {program} {version}\n"
    return tar(
        {"package/package.json": json.dumps(manifest).encode(), "package/run": script.encode()}
    )


def npm_registry(root, url, name, version, program):
    package = npm_package(name, version, program)
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    dist = {"tarball": f"{url}/package.tgz", "integrity": integrity}
    release = {"name": name, "version": version, "bin": {program: "run"}, "dist": dist}
    put(root / "package.tgz", package)
    put(root / name, {"name": name, "versions": {version: release}})


def wheel(directory, name):
    """Its program prints its own name."""
    path = directory / f"{name}-1-py3-none-any.whl"
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", f"def main(): print('{name}')")
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"{name}-1.dist-info/{file}", text)
    return path


def debian_mirror(root, suite, name):
    """Unsigned, with one package whose program prints its own name."""
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: M\nDescription: D\n"
    put(root / "source/DEBIAN/control", control.encode())
    put(root / "source/usr/bin" / name, f"#!/bin/sh\necho {name}\n".encode())
    (root / "source/usr/bin" / name).chmod(0o755)
    subprocess.run(
        ["dpkg-deb", "--root-owner-group", "-b", "source", "p.deb"], cwd=root, check=True
    )
    package = (root / "p.deb").read_bytes()
    entry = (
        f"Filename: p.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    )
    for architecture in ("amd64", "arm64"):
        index = root / f"dists/{suite}/main/binary-{architecture}/Packages"
        put(index, (control + entry).encode())


def image_registry(root, name):
    """One image that holds only `true`. Its manifest needs the type `MANIFEST`."""

    def blob(kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        put(root / "v2" / name / "blobs" / digest, content)
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "size": len(content),
            "digest": digest,
        }

    linked = subprocess.check_output(["ldd", "/bin/true"], text=True).split()
    paths = ["/bin/true", *(word for word in linked if word.startswith("/"))]
    layer = blob("layer.v1.tar", tar({path[1:]: Path(path).read_bytes() for path in paths}, "w"))
    config = {
        "os": "linux",
        "architecture": subprocess.check_output(
            ["dpkg", "--print-architecture"], text=True
        ).strip(),
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    }
    described = blob("config.v1+json", json.dumps(config).encode())
    manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": [layer]}
    for reference in ("latest", blob("", json.dumps(manifest).encode())["digest"]):
        put(root / "v2" / name / "manifests" / reference, manifest)
    return described["digest"].removeprefix("sha256:")


MANIFEST = "application/vnd.oci.image.manifest.v1+json"
