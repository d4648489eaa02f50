"""Races examples/generate.cpp against llama.cpp, on the models that `make generate` exported.

The program runs with the model loaded, and with it built ahead of time. The three take turns, and
each is judged by its best turn. frit's steps include choosing the token.
"""

import argparse
import contextlib
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from llama_peer import GGUF_TYPES, NEW_TOKENS, PROMPT_TOKENS, LlamaCpp

TURNS = 6


def race(commands: list[list[Path]], peer: LlamaCpp) -> list[list[float]]:
    """The peer's rates for the prompt and a step, then each command's, with its peak MB."""
    prompt = random.Random(0).choices(range(1000, 40_000), k=PROMPT_TOKENS)

    def turn_of(ours: subprocess.Popen[str]) -> list[float]:
        assert ours.stdin and ours.stderr
        # The threads of the turn before spin for a while.
        time.sleep(0.05)
        print(*prompt, file=ours.stdin, flush=True)
        if not (report := ours.stderr.readline()).startswith("tokens a second"):
            raise RuntimeError(f"{ours.args!r} failed: {report}")
        time.sleep(0.05)
        return list(map(float, re.findall(r"[\d.]+", report)))

    with contextlib.ExitStack() as stack:
        programs = [
            stack.enter_context(
                subprocess.Popen(
                    [*command, str(NEW_TOKENS)], stdin=PIPE, stdout=DEVNULL, stderr=PIPE, text=True
                )
            )
            for command in commands
        ]
        turns = [[list(peer.rates(prompt)), *map(turn_of, programs)] for _ in range(TURNS)]
    return [list(map(max, zip(*own, strict=True))) for own in zip(*turns, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="generate.cpp, built")
    parser.add_argument("folder", type=Path, help="holds the exported models")
    parser.add_argument("--weights", nargs="+", choices=GGUF_TYPES, required=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--step", type=float, default=0, help="exit 1 below this ratio for a step")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    print(f"{'tokens a second':22}{'prompt':24}{'step':24}MB")
    rates = f"{'llama.cpp':>10}{'frit':>7}{'ratio':>7}"
    print(f"{'':14}{rates}{rates}  weights  peak resident  ratio")
    ratios = []
    for weights in options.weights:
        built = options.folder / f"smollm2-{weights}"
        commands = {
            "loaded": [options.program, built.with_suffix(".frit")],
            "built": [built / "build" / "generate", built / "decoder.weights"],
        }
        peer = LlamaCpp(weights, options.folder, options.threads)
        (their_prompt, their_step), *ours = race(list(commands.values()), peer)
        stored = (built / "decoder.weights").stat().st_size / 1e6
        for kind, (prompt, step, resident) in zip(commands, ours, strict=True):
            ratios.append(step / their_step)
            print(
                f"{weights:6}{kind:8}{their_prompt:10.0f}{prompt:7.0f}{prompt / their_prompt:6.2f}x"
                f"{their_step:10.1f}{step:7.1f}{ratios[-1]:6.2f}x"
                f"{stored:9.1f}{resident:15.1f}{resident / stored:6.2f}x",
                flush=True,
            )
    return int(min(ratios) < options.step)


if __name__ == "__main__":
    sys.exit(main())
