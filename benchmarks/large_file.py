"""How much memory each process gains while one large file is uploaded and downloaded.

python -m benchmarks.large_file [--mib 1024]
"""

import argparse
import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import psutil

from tests.support.api import Api
from tests.support.stack import environment_for_tests, temporary_stack

MIB = 1024 * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024)
    size = parser.parse_args().mib

    with temporary_stack(environment_for_tests()) as stack, tempfile.TemporaryFile() as large:
        stack.start(*stack.embedded.services)
        stack.embedded.migrate()
        stack.start("web")
        sent = fill(large, size)
        processes = {name: psutil.Process(stack.pid(name)) for name in ("web", "s3")}
        with Api.for_new_tenant(stack) as api:
            api.ok("POST", "/files", files={"file": ("warm-up", b"loads boto3")})
            with measuring("upload", processes):
                file = api.ok("POST", "/files", files={"file": ("large", large)}, timeout=900)
            received = hashlib.sha256()
            with (
                measuring("download", processes),
                api.stream("GET", f"/files/{file['id']}/content") as response,
            ):
                for chunk in response.iter_bytes():
                    received.update(chunk)
    if received.hexdigest() != sent:
        raise SystemExit("The download differs from the upload.")


def fill(file: IO[bytes], mebibytes: int) -> str:
    digest = hashlib.sha256()
    for _ in range(mebibytes):
        chunk = os.urandom(MIB)
        file.write(chunk)
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def resident(process: psutil.Process) -> int:
    return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])


@contextmanager
def measuring(label: str, processes: dict[str, psutil.Process]) -> Iterator[None]:
    samples = {name: [resident(process)] for name, process in processes.items()}
    done, started = threading.Event(), time.monotonic()

    def sample() -> None:
        while not done.wait(0.05):
            for name, process in processes.items():
                samples[name].append(resident(process))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
    gains = (f"{name} +{(max(seen) - seen[0]) / 1e6:.0f} MB" for name, seen in samples.items())
    print(f"{label}: {time.monotonic() - started:.0f} s, {', '.join(gains)}", flush=True)


if __name__ == "__main__":
    main()
