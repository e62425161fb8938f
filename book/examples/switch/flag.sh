dry-test switch --flag=--dry-run -- python3 deploy.py staging
