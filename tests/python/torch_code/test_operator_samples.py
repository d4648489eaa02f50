import subprocess
import sys
from pathlib import Path


def test_a_slice_of_pytorchs_operator_samples():
    # Importing the samples changes PyTorch's settings, so they get a process of their own.
    command = [sys.executable, Path(__file__).with_name("operator_samples.py"), "--slice", "60"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert sum(line.startswith("right") for line in finished.stdout.splitlines()) >= 35
