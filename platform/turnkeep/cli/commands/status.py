import argparse
import json

from turnkeep.cli import Subparsers
from turnkeep.embedded.home import Home
from turnkeep.embedded.processes import running_processes


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("status", help="list the processes that `up` is running")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    home = Home.locate()
    processes = running_processes(home)
    url = home.read("environment").get("TURNKEEP_BASE_URL") if processes else None
    if arguments.json:
        listed = [{"name": process.name, "pid": process.pid} for process in processes]
        print(json.dumps({"home": str(home.path), "url": url, "processes": listed}))
    elif processes:
        print(f"Running from {home.path} at {url}")
        for process in processes:
            print(f"  {process.name:<15}{process.pid}")
    else:
        print(f"Nothing is running from {home.path}. Start it with `turnkeep up`.")
