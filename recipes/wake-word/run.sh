#!/usr/bin/env bash
# Wake words: train on a few clips of each, and draw misses against false alarms. See --help.
set -euo pipefail
exec python3 "$(dirname "$0")/curve.py" "$@"
