dry-test switch DRY_RUN --preset bool --dry true --live-by-default -- sh prune.sh
