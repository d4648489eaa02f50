import subprocess
import sys
from pathlib import Path


def test_a_slice_of_pytorchs_operator_samples():
    # Importing the samples changes PyTorch's settings, so they get a process of their own.
    script = Path(__file__).with_name("conformance.py")
    command = [sys.executable, script, "--slice", "12", "--most-dtypes", "3"]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert sum(line.startswith("right") for line in finished.stdout.splitlines()) >= 6
