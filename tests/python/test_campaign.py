import subprocess
import sys
from pathlib import Path

CAMPAIGN = Path(__file__).parents[1] / "fuzz" / "campaign.py"

FUZZER = """
import os, signal, time
fields = [int(field) for field in os.environ["FRIT_FUZZ_SEEDS"].split(":")]
for seed in range(*fields) if len(fields) > 1 else fields:
    print("seed", seed, flush=True)
    assert os.environ["FRIT_VECTOR_BITS"] == str(128 << seed % 3)
    if seed == 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    if seed == 4:
        time.sleep(600)
    print(f"counts calls=2 failures={seed == 5:d}", flush=True)
"""


def test_a_campaign_goes_on_past_a_crash_a_hang_and_a_wrong_answer(tmp_path):
    fuzzer = tmp_path / "fuzzer.py"
    fuzzer.write_text(FUZZER)
    options = ["--seeds", "0:12", "--jobs", "3", "--patience", "3"]
    command = [sys.executable, CAMPAIGN, *options, "--", sys.executable, "-S", fuzzer]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 1, finished.stderr
    *reports, counts, failing = finished.stdout.splitlines()
    assert "12 programs" in counts and "20 calls" in counts and "3 failures" in counts
    assert failing == "Failing seeds: 3 4 5"
    for wanted in ("signal 11", "of silence", "FRIT_VECTOR_BITS=512 FRIT_FUZZ_SEEDS=5 "):
        assert any(wanted in line for line in reports)
