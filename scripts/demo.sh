#!/bin/sh
# Start a cluster, count the words of Python's language reference, and show the commonest.
set -eu
scratch=$(mktemp -d)
trap 'minicluster stop --name demo; rm -rf "$scratch"' EXIT

python -c 'from pydoc_data.topics import topics; print(*topics.values())' >"$scratch/reference.txt"
minicluster start --name demo
minicluster status --name demo
minicluster submit --name demo orderedwordcount "$scratch/reference.txt" "$scratch/counts" 4
echo "The commonest words:"
tail -n 10 "$scratch/counts/part-00000"
