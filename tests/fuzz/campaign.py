"""Runs a fuzzer over a range of seeds in several processes, and goes on past crashes and hangs.

The fuzzer takes its seeds from FRIT_FUZZ_SEEDS=first:end:step. For each it prints "seed N" and then
"counts name=N ...", where one name is "failures". Given a lone seed, it prints that seed's program.
"""

import argparse
import collections
import concurrent.futures
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time

VECTOR_BITS = (128, 256, 512)


def settings_for(seed, seeds):
    return {"FRIT_VECTOR_BITS": str(VECTOR_BITS[seed % len(VECTOR_BITS)]), "FRIT_FUZZ_SEEDS": seeds}


def batches_of(seeds, size):
    """A process has one vector width, and so takes every third seed."""
    step = len(VECTOR_BITS)
    blocks = (seeds[start : start + size * step] for start in range(0, len(seeds), size * step))
    return [block[width::step] for block in blocks for width in range(min(step, len(block)))]


class Campaign:
    def __init__(self, command, patience, cache):
        self.command, self.patience, self.cache = command, patience, cache
        self.counts = collections.Counter()
        self.failures = {}
        self.lock = threading.Lock()

    def lines_of(self, settings):
        """What the fuzzer prints, and then how it ended if that was not by its own choice."""
        # Threads that spin would starve the other processes.
        shared = {"OMP_WAIT_POLICY": "passive", "FRIT_CACHE_DIR": self.cache}
        with subprocess.Popen(
            self.command,
            env=os.environ | shared | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            while True:
                watchdog = threading.Timer(self.patience, process.kill)
                watchdog.start()
                line = process.stdout.readline()
                watchdog.cancel()
                if not line:
                    break
                yield line
        if process.returncode == -signal.SIGKILL:
            yield f"It was killed, as it is after {self.patience:g} s of silence.\n"
        elif process.returncode < 0:
            yield f"It crashed with signal {-process.returncode}.\n"

    def run_until_stopped(self, seeds):
        """Gives the seeds that are left."""
        span = f"{seeds.start}:{seeds.stop}:{seeds.step}"
        seed, output, is_finished = None, [], False
        for line in self.lines_of(settings_for(seeds.start, span)):
            if line.startswith("seed "):
                seed, output, is_finished = int(line.split()[1]), [], False
            elif line.startswith("counts "):
                fields = (field.split("=") for field in line.split()[1:])
                self.record(seed, {name: int(count) for name, count in fields}, output)
                is_finished = True
            else:
                output.append(line)
        if seed is None:
            raise SystemExit("The fuzzer did not start:\n" + "".join(output))
        if not is_finished:
            self.record(seed, {"failures": 1}, output)
        return seeds[seeds.index(seed) + 1 :]

    def run(self, seeds):
        while seeds:
            seeds = self.run_until_stopped(seeds)

    def record(self, seed, counts, output):
        report = self.replay(seed, output) if counts["failures"] else ""
        with self.lock:
            self.counts.update({"programs": 1, **counts})
            if report:
                self.failures[seed] = report
                print(report, flush=True)

    def replay(self, seed, output):
        settings = settings_for(seed, str(seed))
        words = [f"{name}={value}" for name, value in settings.items()] + [shlex.join(self.command)]
        lines = list(self.lines_of(settings))
        if any(line.startswith("counts ") and "failures=0" in line for line in lines):
            lines = ["It passes alone. After other seeds it gave:\n", *output]
        return f"=== Seed {seed} fails. Replay it with\n{' '.join(words)}\n{''.join(lines)}"

    def summary(self):
        with self.lock:
            counts = self.counts.items()
            return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", required=True, metavar="FIRST:END")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--batch", type=int, default=2000, help="seeds for each process")
    parser.add_argument("--patience", type=float, default=300, help="seconds that make a hang")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    first, _, end = arguments.seeds.partition(":")
    seeds = range(int(first), int(end or int(first) + 1))

    start = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as cache,
        concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool,
    ):
        campaign = Campaign(arguments.command, arguments.patience, cache)
        size = min(arguments.batch, -(-len(seeds) // arguments.jobs)) or 1
        for _ in pool.map(campaign.run, batches_of(seeds, size)):
            print(f"{time.monotonic() - start:.0f} s: {campaign.summary()}", flush=True)
    if campaign.failures:
        print("Failing seeds:", *sorted(campaign.failures))
    return 1 if campaign.failures else 0


if __name__ == "__main__":
    sys.exit(main())
