"""Starts the `frit` command, which is a program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from frit import _core
from frit._errors import Error
from frit._models.model import load, onnx_module


def main() -> NoReturn:
    try:  # ONNX is read in Python.
        match sys.argv[1:]:
            case ["convert", *arguments]:
                sys.exit(onnx_module("convert").main(arguments))
            case ["info", path] if _core.is_onnx_file(path):
                print(load(path).info(), end="")
                sys.exit(0)
    except Error as error:
        print(f"frit: {error}", file=sys.stderr)
        sys.exit(2)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "frit", ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
