"""Runs the command line: `python -m panoless`, or `python -P path/to/__main__.py` from a tree that is not installed."""

import importlib
import importlib.util
import sys
from pathlib import Path

if not __package__:
    spec = importlib.util.spec_from_file_location("panoless", Path(__file__).with_name("__init__.py"))
    assert spec and spec.loader
    sys.modules["panoless"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["panoless"])

if __name__ == "__main__":
    if sys.version_info < (3, 14):  # the add-on runs this file with whichever Python its preferences name
        sys.exit(f"PanoLess needs Python 3.14, and {sys.executable} is {sys.version.split()[0]}.")
    sys.exit(importlib.import_module("panoless.cli").main())
