dry-test run --fixture project -- sh release.sh
