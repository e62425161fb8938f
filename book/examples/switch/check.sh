dry-test switch AGENT_MODE --dry dry --live live --stubs stubs.toml -- python3 broken.py
