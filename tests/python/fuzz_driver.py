"""The main loop of a Python fuzzer.

FRIT_FUZZ_SEEDS=first:end[:step] chooses the seeds. A lone number is one seed, whose program is
printed before it runs. The rest of what is printed is for tests/fuzz/campaign.py.
"""

import os


def run_seeds(generate, check_program):
    """`check_program` gives counts, among them "failures". Returns the exit status."""
    fields = [int(field) for field in os.environ["FRIT_FUZZ_SEEDS"].split(":")]
    failures = 0
    for seed in range(*fields) if len(fields) > 1 else fields:
        print("seed", seed, flush=True)
        program = generate(seed)
        if len(fields) == 1:
            print(program, flush=True)
        counts = check_program(program)
        failures += counts["failures"]
        print("counts", *(f"{name}={count}" for name, count in counts.items()), flush=True)
    return 1 if failures else 0
