"""Keeps AOTAutograd's work in frit's disk cache, since it is nearly all of the backend's time.

`key.py` says what a result depends on, `graphs.py` stores ATen graphs, and `entries.py` loads and
stores whole results.
"""
