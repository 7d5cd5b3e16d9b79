#!/usr/bin/env bash
# Speech Commands: isolated words, crowd-sourced.
name=commands
# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

download https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz
prepare folders
experiment commands.toml papers
