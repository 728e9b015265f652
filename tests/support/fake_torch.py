"""A stand-in for torch, for tests of the runner that need an interpreter but no real build."""

import base64
import hashlib
import venv
import zipfile

TORCH = """\
import random, types
__version__ = {version!r}
version = types.SimpleNamespace(cuda={cuda!r}, hip={hip!r})
cuda = _C = types.SimpleNamespace()
class default_generator:
    state = random.getrandbits(64)
    @classmethod
    def seed(cls):
        cls.state = random.getrandbits(64)
"""


def torch_source(version, cuda=None, hip=None):
    return TORCH.format(version=version, cuda=cuda, hip=hip)


def make_fake_python(folder, version="2.5.1"):
    """A real virtual environment that holds the stand-in. Its build is `VERSION+cpu`."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").write_text(torch_source(version))
    return folder / "bin/python"


def write_wheel(index, name, version, source="", requires=()):
    """Put a wheel of one package where a plain file server makes a simple index of it."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    content = {
        f"{module}/__init__.py": source or f"__version__ = {version!r}\n",
        f"{info}/METADATA": "".join(metadata + [f"Requires-Dist: {r}\n" for r in requires]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    rows = [f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in content.items()]
    content[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / name / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in content.items():
            wheel.writestr(path, text)


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
