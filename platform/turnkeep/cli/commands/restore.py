import argparse
from pathlib import Path

from turnkeep.cli import Subparsers
from turnkeep.cli.bootstrap import services_running, setup_django
from turnkeep.embedded.home import Home
from turnkeep.operations.home_keys import generated_keys, replace_key


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("restore", help="load a backup into an empty installation")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "--without-key",
        action="store_true",
        help="the encryption key is lost: restore all but the secrets, to be set anew",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from turnkeep.operations.archive import verify

    manifest = verify(arguments.file)
    with services_running(may_create=True) as was_stopped:
        setup_django()

        from turnkeep.operations.restore import restore_backup
        from turnkeep.operations.rotation import discard_unreadable_secrets

        restore_backup(arguments.file, manifest, without_key=arguments.without_key)
        print(f"Restored {manifest.created_at:%Y-%m-%d %H:%M} UTC ({manifest.summary()}).")
        if arguments.without_key:
            for secret in discard_unreadable_secrets():
                print(f"Set the secret of {secret} anew.")
        _update_home(Home.locate(), manifest.keys.get("secret_key"), is_running=not was_stopped)


def _update_home(home: Home, secret_key: str | None, *, is_running: bool) -> None:
    if demo := home.read("demo"):  # That login and API key have just been replaced.
        home.write("demo", {"username": demo["username"]})
    if secret_key and "secret_key" in generated_keys(home):
        replace_key(home, "secret_key", secret_key)
        if is_running:
            print("Restart `turnkeep up`, so that widget visitors keep their sessions.")
    else:
        print("Widget visitors keep their sessions if TURNKEEP_SECRET_KEY is as it was.")
