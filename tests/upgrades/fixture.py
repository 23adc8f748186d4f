"""A release's stored data: an unpacked backup, with what the API said about it at the time."""

import json
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

STORED = Path(__file__).parent / "stored"
OPERATOR = {"username": "olive", "password": "a password for the fixture"}
SETTINGS = {
    "TURNKEEP_BASE_URL": "http://turnkeep.example",
    "TURNKEEP_ENCRYPTION_KEYS": "the-encryption-key-of-the-fixture",
    "TURNKEEP_SECRET_KEY": "the-secret-key-of-the-fixture-which-protects-nothing",
    "TURNKEEP_WIDGET_ANONYMOUS_TOKEN_SECONDS": str(100 * 365 * 86_400),
}
# Two tell of the moment of asking. A restore encrypts the secrets in journals anew.
FLEETING = ("exported_at", "budget", "journals")


@dataclass(frozen=True)
class Fixture:
    folder: Path

    @classmethod
    def of_this_release(cls):
        return cls(STORED / version("turnkeep"))

    @classmethod
    def all(cls):
        return [cls(folder) for folder in sorted(STORED.iterdir()) if folder.is_dir()]

    @property
    def backup(self):
        return self.folder / "backup"

    @property
    def manifest(self):
        return json.loads((self.backup / "manifest.json").read_text())

    @property
    def record(self):
        return json.loads((self.folder / "record.json").read_text())

    def pack(self, archive):
        with zipfile.ZipFile(archive, "w") as packed:
            for file in filter(Path.is_file, self.backup.rglob("*")):
                packed.write(file, file.relative_to(self.backup))
        return archive


def read(client, path):
    response = client.get(path)
    assert response.is_success, f"{path}: {response.status_code} {response.text}"
    if "json" not in response.headers["content-type"] or not isinstance(response.json(), dict):
        return response.text
    return {name: value for name, value in response.json().items() if name not in FLEETING}


def losses(before, now, place=""):
    """Where `now` no longer says what `before` did. New fields are no loss."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name, value in before.items():
            yield from losses(value, now.get(name, "<missing>"), f"{place} > {name}")
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from losses(*pair, f"{place} > {index}")
    elif before != now:
        yield f"{place}: was {before!r}, is {now!r}"


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")
