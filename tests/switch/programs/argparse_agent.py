"""Its flag may come before or after the subcommand. PLANTED gives it a bug."""
import argparse
import os

is_planted = "PLANTED" in os.environ
parser = argparse.ArgumentParser()
parser.add_argument("--dry-run", action="store_true")
commands = parser.add_subparsers(dest="command", required=True)
# A subcommand's default overwrites what was given before it.
default = False if is_planted else argparse.SUPPRESS
commands.add_parser("send").add_argument("--dry-run", action="store_true", default=default)
# bool("false") is True.
parse = bool if is_planted else {"true": True, "false": False}.get
commands.add_parser("sync").add_argument("--apply", type=parse, choices=[True, False])
arguments = parser.parse_args()

is_live = arguments.apply if arguments.command == "sync" else not arguments.dry_run
if is_live:
    open(os.path.expanduser("~/outbox"), "w").close()
print("sent" if is_live else "would send")
