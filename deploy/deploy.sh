#!/bin/sh
# Copies a project to a host over ssh, and switches to it in one step if it is valid there.
#
#   deploy/deploy.sh [USER@]HOST /etc/nightload/NAME [PROJECT-DIR]
#
# The path becomes a link to the new copy under PATH.releases, where the last five stay.
# Secrets are not sent: keep them on the host in PATH.env, which each copy links as its .env.
# A running "nightload serve" uses the new files from its next run.
#
#   SSH_OPTIONS   more options for ssh, such as "-i KEY -p PORT"
#   NIGHTLOAD     the program on the host (default: nightload)
set -eu

[ $# -ge 2 ] || { sed -n '2,11s/^# \{0,1\}//p' "$0" >&2; exit 2; }
host=$1 path=${2%/} project=${3:-.}
[ -f "$project/config.toml" ] || { echo "$project has no config.toml" >&2; exit 2; }
case $path in /?*) ;; *) echo "the path on the host must be absolute" >&2; exit 2 ;; esac

quote() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

# shellcheck disable=SC2016 # it runs on the host
remote='set -eu
path=$1 nightload=$2
if [ -e "$path" ] && [ ! -L "$path" ]; then echo "$path is not a link made by this script: move it away" >&2; exit 2; fi
mkdir -p "$path.releases" "$path.releases/state/.nightload" "$path.releases/state/logs"
release=$(mktemp -d "$path.releases/$(date -u +%Y%m%dT%H%M%S)-XXXX")
trap "rm -rf \"\$release\"" EXIT
tar -xzf - -C "$release" --no-same-owner
chmod -R a+rX "$release"
ln -s "$path.env" "$release/.env"
ln -s ../state/.nightload ../state/logs "$release"
"$nightload" check --offline --config "$release/config.toml"
ln -sfn "$release" "$path.next"
mv -T "$path.next" "$path"
trap - EXIT
ls -dt "$path.releases"/2* | tail -n +6 | while read -r old; do [ "$old" = "$release" ] || rm -rf "$old"; done
echo "deployed $release"'

# Keys only, and only to a host that known_hosts lists.
# shellcheck disable=SC2086 # the options are meant to split
tar -czf - -C "$project" --exclude=.env --exclude=.git --exclude=./.nightload --exclude=./logs --exclude=./bin --exclude=./dist . |
    ssh -o BatchMode=yes -o PasswordAuthentication=no -o StrictHostKeyChecking=yes ${SSH_OPTIONS:-} -- "$host" \
        "sh -c $(quote "$remote") deploy $(quote "$path") $(quote "${NIGHTLOAD:-nightload}")"
