dry-test run -- wget --no-hsts -qO- https://api.acme.test/plan
