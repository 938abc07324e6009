#!/bin/sh
# HTCondor's starter runs this when a job has ended, and holds the result back for a moment.
# Slurm ends an allocation by signalling every process in it, the job too. If that is why the job ended,
# the starter is killed before it can report, so that the job runs again.
[ "$1" = exit ] || exit 0
trap '' TERM
for _ in $(seq 30); do
    [ ! -e "${0%/*}/ending" ] || kill -KILL "$PPID"
    kill -0 "$PPID" || exit 0
    sleep 0.1
done
# A starter ends with its hook, even one that still has to reach its submit host.
exec tail --pid="$PPID" -f /dev/null
