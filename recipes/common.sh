# shellcheck shell=bash
# What the recipes share. Each one sets `name`, sources this, and calls the functions below.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
corpus="" url="" synthetic=false stage=0 stop_stage=5 work="exp/${name:?}"
options=()

usage() {
  cat <<END
usage: recipes/$name/run.sh [--corpus DIR] [--stage N] [--stop-stage N] [--work DIR] [hmmdt run options]

  --corpus DIR   the unpacked corpus
  --url URL      where to download it from otherwise (not for TIDigits)
  --synthetic    TIDigits only: make a synthetic stand-in with espeak-ng
  --work DIR     for data lists, models and results (default: $work)

Stages: 0 data, 1 features, 2 ML, 3 discriminative training, 4 decoding, 5 report.
--stage N redoes them from N. Without it, only what is missing is done.
END
}

die() {
  echo "error: $*" >&2
  exit 1
}

while (($#)); do
  case $1 in
    --corpus=* | --url=* | --work=* | --stage=* | --stop-stage=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --corpus | --url | --work | --stage | --stop-stage)
      (($# > 1)) || die "$1 needs a value"
      variable=${1#--}
      [[ $variable != stage ]] || options+=(--stage "$2") # only a stage that is named is redone
      printf -v "${variable//-/_}" %s "$2"
      shift 2
      ;;
    --synthetic) synthetic=true && shift ;;
    -h | --help) usage && exit ;;
    *) options+=("$1") && shift ;;
  esac
done
[[ $stage$stop_stage =~ ^[0-9]+$ ]] || die "stages are numbers from 0 to 5"
[[ $synthetic == false || $name == tidigits ]] || die "--synthetic is for the TIDigits recipe"
command -v hmmdt >/dev/null || die "hmmdt is not on the PATH. Run: pip install $root"

# download URL: unless --corpus was given
download() {
  ((stage == 0)) && [[ -z $corpus ]] || return 0
  corpus=$work/corpus
  python3 "$root/scripts/download.py" "${url:-$1}" "$corpus"
}

# prepare LAYOUT
prepare() {
  ((stage == 0)) || return 0
  hmmdt prepare "$1" "$corpus" "$work/data" >&2
}

# experiment CONFIG FOLDER [options]
experiment() {
  ((stop_stage > 0)) || return 0
  hmmdt run "$root/conf/$1" --out "$work/$2" --stop-stage "$stop_stage" \
    --train "$work/data/train" --dev "$work/data/dev" --test "$work/data/test" \
    "${@:3}" ${options[@]+"${options[@]}"}
}
