import argparse

from turnkeep.cli import Subparsers
from turnkeep.cli.bootstrap import setup_django


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("chat", help="talk to an agent in the terminal")
    parser.add_argument("agent", metavar="AGENT")
    parser.add_argument("--tenant", metavar="SLUG", required=True)
    parser.add_argument("--new", action="store_true", help="start a new conversation")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    setup_django()

    from turnkeep.cli.terminal import TerminalChat

    return TerminalChat(arguments.tenant, arguments.agent, new=arguments.new).run()
