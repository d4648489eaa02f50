"""Races examples/generate.cpp against llama.cpp, on the models that `make generate` exported.

The two take turns, and each is judged by its best turn. frit's steps include choosing the token.
"""

import argparse
import os
import random
import re
import subprocess
import sys
from pathlib import Path

from llama_peer import GGUF_TYPES, NEW_TOKENS, PROMPT_TOKENS, LlamaCpp

TURNS = 6


def race(program: str, model: Path, peer: LlamaCpp) -> list[float]:
    """The peer's rates for the prompt and a step, then frit's, then its MB and its libraries'."""
    prompt, turns = random.Random(0).choices(range(1000, 40_000), k=PROMPT_TOKENS), []
    with subprocess.Popen(
        [program, model, str(NEW_TOKENS)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as ours:
        assert ours.stdin and ours.stderr
        for _ in range(TURNS):
            print(*prompt, file=ours.stdin, flush=True)
            if not (report := ours.stderr.readline()).startswith("tokens a second"):
                raise RuntimeError(f"{program} failed: {report}")
            turns.append([*peer.rates(prompt), *map(float, re.findall(r"[\d.]+", report))])
    return list(map(max, zip(*turns, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="generate.cpp, built")
    parser.add_argument("folder", type=Path, help="holds the exported models")
    parser.add_argument("--weights", nargs="+", choices=GGUF_TYPES, required=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--step", type=float, default=0, help="exit 1 below this ratio for a step")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    print(f"{'tokens a second':16}{'prompt':24}{'step':24}MB")
    rates = f"{'llama.cpp':>10}{'frit':>7}{'ratio':>7}"
    print(f"{'':8}{rates}{rates}    file  resident  of which libraries")
    ratios = []
    for weights in options.weights:
        model = options.folder / f"smollm2-{weights}.frit"
        peer = LlamaCpp(weights, options.folder, options.threads)
        their_prompt, their_step, prompt, step, resident, code = race(options.program, model, peer)
        ratios.append(step / their_step)
        print(
            f"{weights:8}{their_prompt:10.0f}{prompt:7.0f}{prompt / their_prompt:6.2f}x"
            f"{their_step:10.1f}{step:7.1f}{ratios[-1]:6.2f}x"
            f"{model.stat().st_size / 1e6:8.0f}{resident:10.0f}{code:20.0f}",
            flush=True,
        )
    return int(min(ratios) < options.step)


if __name__ == "__main__":
    sys.exit(main())
