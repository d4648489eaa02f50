"""Starts the `frit` command, which is a program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from frit._errors import Error
from frit._model import onnx_module


def main() -> NoReturn:
    if sys.argv[1:2] == ["convert"]:  # ONNX is read in Python.
        try:
            converter = onnx_module("convert")
        except Error as error:
            sys.exit(f"frit: {error}")
        sys.exit(converter.main(sys.argv[2:]))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "frit", ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
