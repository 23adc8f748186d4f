import signal
import subprocess
import sys

from tests.privacy.support import install_hoarder, places_holding
from tests.support.api import Api
from tests.support.waiting import wait_until

ERASE = "import workers.privacy as privacy; privacy.erase_visitor(1, 1); privacy.delete_tenant(2)"


def test_erasures_finish_after_redis_and_s3_come_back(private_stack, model_server, marker):
    stack = private_stack(parts=["web", "worker-jobs"])
    api, leaving = Api.for_new_tenant(stack), Api.for_new_tenant(stack)
    install_hoarder(api, model_server)
    api.say(marker, agent="hoarder", visitor="ada")
    leaving.post("/files", files={"file": ("a.txt", marker)}).raise_for_status()
    refused = {"TURNKEEP_S3_URL": stack.env["TURNKEEP_S3_URL"].replace("@", "wrong@")}

    stack.signal("redis", signal.SIGSTOP)  # Frozen, so that it keeps what it holds.
    command = [sys.executable, "-m", "django", "shell", "--command", ERASE]
    subprocess.run(command, env=stack.env | refused, check=True)
    stack.signal("redis", signal.SIGCONT)

    assert places_holding(stack, marker) - {"redis"} == {"s3"}
    assert stack.sql("SELECT slug FROM tenants_tenant") == [(api.slug,)]
    stack.start("worker-upkeep", "beat")
    wait_until(lambda: not stack.sql("SELECT 1 FROM workers_erasure"))
    assert places_holding(stack, marker) == set()
