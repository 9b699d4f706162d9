#!/bin/sh
# Installs gamepay into a fresh environment outside the checkout, and uses it from an empty folder.
# Usage: sh tests/install.sh wheel|git [EXTRAS], for example: sh tests/install.sh git lstm,cluster
set -eu
checkout=$(pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ "$1" = wheel ]; then
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" .
    address=file://$(ls "$scratch"/gamepay-*.whl)
else
    address=git+file://localhost$checkout
fi
"$python" -m venv "$scratch/environment"
"$scratch/environment/bin/pip" install --quiet --disable-pip-version-check \
    -c constraints.txt "gamepay${2:+[$2]} @ $address"

mkdir "$scratch/empty"
cd "$scratch/empty"
PATH=$scratch/environment/bin:$PATH
gamepay simulate
gamepay run exports
gamepay mobility
test -s "$(gamepay report)"
echo "gamepay works when installed from $1${2:+ with $2}."
