#!/usr/bin/env python3
"""Print what is said into the microphone: microphone.py MODEL [GRAMMAR]. Needs sounddevice."""

import sys

import sounddevice

import hmmdt

RATE = 16000
BLOCK = RATE // 20


def show(result: hmmdt.Result) -> None:
    if result.kind == "partial":  # the words so far, which the next result replaces
        print(f"... {result.text}", file=sys.stderr)
    elif result.kind == "no-match":
        print("(that is not in the grammar)", flush=True)
    else:
        print(result.text, flush=True)


def main(model: str, grammar: str | None = None) -> None:
    listener = hmmdt.load(model, grammar=grammar, reject=True).listen(RATE, partial=True)
    try:
        with sounddevice.RawInputStream(RATE, BLOCK, channels=1, dtype="int16") as microphone:
            print("Listening. Ctrl-C ends it.", file=sys.stderr)
            while True:
                chunk, _overflowed = microphone.read(BLOCK)
                for result in listener.feed(bytes(chunk)):
                    show(result)
    except KeyboardInterrupt:
        for result in listener.flush():
            show(result)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except (hmmdt.InputError, sounddevice.PortAudioError) as error:
        sys.exit(f"error: {error}")
