#!/bin/sh
# Installs gamepay into a fresh environment outside the checkout, and uses it from an empty folder.
# Then, for each extra named: its command must ask for it, and must work once it is added.
# Usage: sh tests/install.sh wheel|git [EXTRA...], for example: sh tests/install.sh git sql lstm
set -eu
source=$1
shift
checkout=$(pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install() {
    pip install --quiet --no-compile --disable-pip-version-check -c "$checkout/constraints.txt" \
        "$1 @ $address"
}

use_sql() {
    python -c 'import sqlite3; sqlite3.connect("shop.db").executescript("""
        CREATE TABLE IF NOT EXISTS orders AS SELECT 7 AS player_id, 1740830400 AS time""")'
    gamepay ingest shop.db --table payments --query "SELECT * FROM orders" -w sql
}

use_delta() {
    python -c 'import os, polars
rows = polars.read_csv("exports/payments.csv")
try:
    rows.write_delta("lake")
except ImportError:
    os.makedirs("lake/_delta_log")
    open("lake/_delta_log/00000000000000000000.json", "w").close()
    rows.write_parquet("lake/part-0.parquet")'
    gamepay ingest lake --table payments -w delta
}

use_cluster() {
    python -c 'import socket, subprocess, sys
try:
    from distributed import LocalCluster
    server = LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    address = server.scheduler_address
except ImportError:
    server = socket.create_server(("127.0.0.1", 0))
    address = "tcp://%s:%d" % server.getsockname()
with server:
    sys.exit(subprocess.call([*sys.argv[1:], address]))' gamepay ingest exports -w cluster --scheduler
}

use_lstm() {
    gamepay mobility --task pace --sample 300
}

if [ "$source" = wheel ]; then
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" .
    address=file://$(ls "$scratch"/gamepay-*.whl)
else
    address=git+file://localhost$checkout
fi
"$python" -m venv "$scratch/environment"
PATH=$scratch/environment/bin:$PATH
install gamepay

mkdir "$scratch/empty"
cd "$scratch/empty"
gamepay simulate --players 3000 --days 56
gamepay run exports
gamepay mobility --sample 300
test -s "$(gamepay report)"

for extra; do
    "use_$extra" 2>&1 | grep -F "[$extra]"
    rm -rf lake
    install "gamepay[$extra]"
    "use_$extra" >said 2>&1 || { cat said; exit 1; }
    cat said
    if grep -F "[$extra]" said; then exit 1; fi
done
echo "gamepay works when installed from $source${1:+, and with $*}."
