#!/bin/sh
# Its dry run still looks up the release, tells the team, and keeps a note.
version=$(curl -s https://api.acme.test/releases/latest)
curl -s -o /dev/null -H "Authorization: Bearer $DEPLOY_KEY" -d "$version" https://chat.acme.test/notify
mkdir -p ~/.cache/deploy && echo "$version" > ~/.cache/deploy/last
[ "$1" = --dry-run ] && echo "would deploy $version"
