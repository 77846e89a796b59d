#!/bin/sh
# The night of worker number $1: fetch its slice, and upload its log. Run again, it does only what is left.
set -eu

# A home takes one fetcher at a time, so each worker has a small one on its own disk.
export RECRAWL_HOME="worker-$1"
mkdir -p "$RECRAWL_HOME"
cp worker.toml "$RECRAWL_HOME/recrawl.toml"

recrawl fetch "$BUCKET/slices/worker-$1-of-$WORKERS.parquet"
recrawl query "FROM fetches" --out "$BUCKET/home/logs/worker-$1.parquet"
