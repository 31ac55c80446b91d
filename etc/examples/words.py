#!/usr/bin/env python3
"""Both ends of a call. `words.py WORD...` has workers, which run `words.py --serve`, capitalise each word."""

import sys

import bulkhead


def capitalise(word: bytes) -> bytes:
    if not word.isalpha():
        raise bulkhead.BadInput("a word has only the letters a to z")
    return word.upper()


if sys.argv[1:] == ["--serve"]:
    bulkhead.serve(capitalise)
else:
    try:
        print(b" ".join(bulkhead.map("words", sys.argv[1:], deadline=10)).decode())
    except bulkhead.Error as error:
        sys.exit(str(error))
