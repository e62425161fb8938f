dry-test run -- sh -c 'echo done > deploy.log'
