dry-test run --stubs stubs.toml --decoy DEPLOY_KEY --json "$TMPDIR/report.json" -- ./deploy.sh --dry-run
