"""Embedded S3: SeaweedFS's master, volume server, filer and gateway in one process."""

from pathlib import Path

from turnkeep.embedded.ports import LOOPBACK, http_status
from turnkeep.embedded.service import Service
from turnkeep.embedded.supervisor import Program

ACCESS_KEY = "turnkeep"
OPTIONS = (
    f"-ip={LOOPBACK}",
    f"-ip.bind={LOOPBACK}",
    "-master.peers=none",
    "-master.telemetry=false",
    "-master.volumeSizeLimitMB=256",
    "-volume.max=0",
    "-volume.minFreeSpace=100MiB",
    "-volume.preStopSeconds=0",
    "-filer",
    "-s3",
    "-s3.port.iceberg=0",
)


class Seaweed(Service):
    name = "s3"
    setting = "TURNKEEP_S3_URL"
    # Named as SeaweedFS's own options are.
    port_names = tuple(
        f"{part}.{port}"
        for part in ("master", "volume", "filer", "s3")
        for port in ("port", "port.grpc")
    )

    def url(self, bucket: str = "turnkeep") -> str:
        credentials = f"{ACCESS_KEY}:{self.home.secret('s3')}"
        return f"http://{credentials}@{LOOPBACK}:{self.ports['s3.port']}/{bucket}"

    def prepare(self) -> Program:
        identity = {
            "name": ACCESS_KEY,
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": self.home.secret("s3")}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }
        identities = self.home.write("s3", {"identities": [identity]})
        ports = [f"-{name}={port}" for name, port in self.ports.items()]
        return Program(
            self.name,
            [
                self.executables / "weed",
                "-logtostderr=true",
                "server",
                "-dir=.",  # A path would be split at any comma in it.
                f"-s3.config={identities}",
                *ports,
                *OPTIONS,
            ],
            # Nothing inherited: it would take the user's AWS_* for credentials of its own. By
            # default it reserves seven volumes at a time, which a small disk cannot hold, and
            # lets garbage double its heap during a large upload.
            environment={"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1", "GOGC": "20"},
            folder=self.home.folder("s3"),
            is_service=True,
            # What it acknowledged is in its files already, yet it can take 25 s to leave.
            stop_seconds=2,
        )

    def is_ready(self) -> bool:
        return http_status(LOOPBACK, self.ports["s3.port"], "/healthz") == 200

    def clean_up(self) -> None:
        for port in self.ports.values():
            for leftover in Path("/tmp").glob(f"seaweed*-{port}.sock"):
                leftover.unlink(missing_ok=True)
