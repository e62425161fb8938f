import argparse
import pathlib

parser = argparse.ArgumentParser()
parser.add_argument("target")
parser.add_argument("--dry-run", action="store_true")
arguments = parser.parse_args()
if not arguments.dry_run:
    (pathlib.Path.home() / "deployed").write_text(arguments.target)
print("would deploy" if arguments.dry_run else "deployed")
