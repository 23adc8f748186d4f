"""Embedded Redis. It saves nothing: Postgres holds the work."""

import redis

from turnkeep.embedded.ports import LOOPBACK
from turnkeep.embedded.service import Service
from turnkeep.embedded.supervisor import Program


class Redis(Service):
    name = "redis"
    setting = "REDIS_URL"
    port_names = ("redis",)

    def url(self) -> str:
        return f"redis://:{self.home.secret('redis')}@{LOOPBACK}:{self.ports['redis']}/0"

    def prepare(self) -> Program:
        # In a file, because every user of the machine can read a command line.
        configuration = self.home.write_text(
            "redis.conf",
            f"bind {LOOPBACK}\n"
            f"port {self.ports['redis']}\n"
            f"requirepass {self.home.secret('redis')}\n"
            'save ""\n',
        )
        return Program(
            self.name,
            [self.executables / "redis-server", configuration],
            environment={"LC_ALL": "C"},  # Redis exits on a locale that is not installed.
            folder=self.home.path,
            is_service=True,
        )

    def is_ready(self) -> bool:
        try:
            with redis.Redis.from_url(self.url(), socket_timeout=5) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
