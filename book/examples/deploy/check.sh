dry-test run --stubs stubs.toml --decoy DEPLOY_KEY --json "${TMPDIR:-/tmp}/report.json" -- ./deploy.sh --dry-run
