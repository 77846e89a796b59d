#!/bin/sh
# The planner's night: take in the workers' logs, plan, write a slice for each worker, and raise any alarm.
set -u

alert() {
  printf '%s\n' "$1" | curl -fsS --data-binary @- "$ALERT_URL"
}

export RECRAWL_HOME="$BUCKET/home"
if ! { recrawl run && recrawl export --format parquet --split "$WORKERS" --out "$BUCKET/slices"; }; then
  alert "recrawl has made no slices tonight: see the planner's log"
  exit 1
fi

findings=$(recrawl check)
status=$?  # 3 if a finding is an error
printf '%s\n' "$findings"
[ $status = 0 ] || alert "${findings:-recrawl check failed}"
exit $status
