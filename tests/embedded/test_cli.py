import subprocess
import sys

import pytest

from tests.support.stack import ROOT, run_cli
from turnkeep.embedded.ports import free_port


def test_help_imports_nothing_heavy(machine):
    env = machine.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = run_cli("--help", env=env)

    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"boto3", "celery", "django", "psycopg", "rattler"}
    assert all(command in result.stdout for command in ("up", "web", "worker", "beat", "status"))


def test_a_command_with_no_stack_says_how_to_get_one(machine):
    result = machine.cli("migrate", check=False)

    assert result.returncode == 1
    assert result.stderr.startswith(f"turnkeep: No stack has been set up in {machine.home.path}.")
    assert machine.status() == {}
    assert not machine.home.path.exists()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/x", "password authentication failed"),
        ("postgresql://me:hunter2%zz@127.0.0.1:{port}/x", "percent-encoded"),
    ],
)
def test_an_unusable_database_is_explained_without_its_password(services, url, cause):
    url = url.format(port=services.postgres.ports["postgres"])
    result = services.cli("migrate", env={"DATABASE_URL": url}, check=False)

    assert result.returncode == 1
    assert cause in result.stderr
    assert "hunter2" not in result.stderr
    assert "Traceback" not in result.stderr


def test_an_impossible_port_is_refused(machine):
    assert "not a port" in machine.cli("up", "--port", "70000", check=False).stderr


def test_a_home_that_is_a_file_is_refused(machine):
    machine.home.path.write_text("my notes")

    result = machine.cli("up", "--port", free_port(), check=False)

    assert "Set TURNKEEP_HOME to a folder" in result.stderr
    assert machine.home.path.read_text() == "my notes"


def test_the_source_root_does_not_shadow_the_standard_library():
    assert not (ROOT / "platform" / "__init__.py").exists()
    subprocess.run([sys.executable, "-c", "from platform import system"], cwd=ROOT, check=True)
