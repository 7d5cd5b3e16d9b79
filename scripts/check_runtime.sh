#!/usr/bin/env bash
# check_runtime.sh WHEEL: install only requirements-runtime.txt and the wheel, and use that install.
# It needs the full hmmdt on the PATH. It downloads Whisper tiny, unless that is in the cache.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
wheel=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR

fail() { echo "check_runtime.sh: $1" >&2 && exit 1; }

python3 -m venv venv
venv/bin/pip install --quiet --requirement "$root/requirements-runtime.txt" \
  --constraint "$root/requirements-dev.txt"
venv/bin/pip install --quiet --no-deps "$wheel"
hmmdt=venv/bin/hmmdt
$hmmdt compile >/dev/null 2>&1
megabytes=$(du -s --block-size=1000000 venv | cut -f1)
echo "The small install takes $megabytes MB"
((megabytes < 400)) || fail "that is too much"

digits=$root/hmmdt/digits/test
hmmdt train-ml "$digits" words --set features.encoder=whisper-tiny --set examples.share=0.3 \
  >/dev/null 2>messages || fail "$(cat messages)"
# The largest file holds half a minute of digits.
recording=$(du "$digits"/*.ogg | sort -n | tail -n 1 | cut -f2)
command time --format %M --output kilobytes $hmmdt decode words "$recording" --json >/dev/null
megabytes=$(($(cat kilobytes) * 1024 / 1000000))
echo "Whole words with the encoder decode in $megabytes MB"
((megabytes <= 180)) || fail "that is too much"

# With nowhere to keep a kernel, any that was not compiled ahead would give a warning.
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface} XDG_CACHE_HOME=/dev/null
clip=$root/tests/field/audio/clip.wav
echo 'public <code> = (one 2 oh 7) {code};' >code.jsgf
echo "One, 2, oh 7." >clip.txt
{
  $hmmdt decode en "$clip" --grammar code.jsgf --json --nbest 2
  $hmmdt decode en - --grammar code.jsgf --rate 8000 --partial < <(tail -c +45 "$clip")
  $hmmdt align en "$clip" --text clip.txt --textgrid .
  $hmmdt align en "$clip" --text clip.TextGrid
} >printed 2>messages || fail "$(cat messages)"
! grep Compiling messages || fail "a kernel was not compiled ahead"
(($(grep -c seven printed) >= 2 && $(grep -c "One," printed) == 2)) || fail "$(cat printed)"

for command in demo "serve en"; do
  # shellcheck disable=SC2086
  ! $hmmdt $command 2>messages || fail "$command ran without its packages"
  grep -q "^error: .* Run .pip install" messages || fail "$(cat messages)"
done
