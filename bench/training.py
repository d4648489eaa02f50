"""Race whole training steps, with default options: the loss, its gradients and an AdamW update.

    training.py                    # f32
    training.py --precision bf16   # under torch.autocast
    training.py --memory           # peak memory in place of time

Each contender compiles the model and its loss, and all use PyTorch's fused optimiser. Gradients are
checked against f32 eager's first, in the Euclidean norm; in bf16 they may be off by twice eager's.
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import race  # First, as it sets up the environment.
import torch
import torch.nn.functional as F
from memory import peak_of
from torch import Tensor, nn

Workload = Callable[[], tuple[nn.Module, dict[str, Tensor]]]


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(self.net(x), labels)}


def images(net: nn.Module, batch: int, side: int) -> tuple[nn.Module, dict[str, Tensor]]:
    return Classifier(net), {
        "x": torch.randn(batch, 3, side, side),
        "labels": torch.randint(10, (batch,)),
    }


def llama() -> tuple[nn.Module, dict[str, Tensor]]:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=8000,
        hidden_size=384,
        intermediate_size=1024,
        num_hidden_layers=3,
        num_attention_heads=6,
        num_key_value_heads=2,
        use_cache=False,
    )
    ids = torch.randint(8000, (4, 128))
    return LlamaForCausalLM(config), {"input_ids": ids, "labels": ids}


def resnet18() -> tuple[nn.Module, dict[str, Tensor]]:
    import timm

    return images(timm.create_model("resnet18", num_classes=10), 8, 96)


def mobilenet() -> tuple[nn.Module, dict[str, Tensor]]:
    import timm

    return images(timm.create_model("mobilenetv3_small_100", num_classes=10), 16, 96)


def trainer(
    contender: str, model: nn.Module, batch: dict[str, Tensor], bf16: bool
) -> Callable[[], list[Tensor]]:
    settings: dict[str, Any] = {"options": {"fallback": False}} if contender == "frit" else {}
    run = (
        model
        if contender == "eager"
        else torch.compile(model, backend=contender, fullgraph=True, **settings)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    device = next(model.parameters()).device

    def step() -> list[Tensor]:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = run(**batch)["loss"]
        loss.backward()
        optimizer.step()
        gradients = [each.grad for each in model.parameters()]
        optimizer.zero_grad()
        return gradients

    return step


def peak_megabytes(step: Callable[[], Any]) -> float:
    """Over several steps, so that it counts what an allocator keeps from one to the next."""
    return peak_of(lambda: [len(step()) for _ in range(3)])


def error(actual: list[Tensor], expected: list[Tensor]) -> float:
    got, want = (torch.cat([each.flatten() for each in side]) for side in (actual, expected))
    return float((got - want).norm() / want.norm())


def main(workloads: dict[str, Workload]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument(
        "--contenders", default="eager,inductor,frit", help="the last is judged against the rest"
    )
    parser.add_argument("--memory", action="store_true", help="in MB, above the weights and state")
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument("--geomean", type=float, default=0, help="exit 1 below this mean speed-up")
    parser.add_argument(
        "--worst", type=float, default=0, help="exit 1 if any workload is below this"
    )
    options = parser.parse_args()
    *peers, judged = contenders = options.contenders.split(",")
    bf16 = options.precision == "bf16"
    if not options.memory:
        race.keep_freed_memory()
    measure, unit, scale = (
        (peak_megabytes, "MB", 1) if options.memory else (race.one_turn, "ms", 1e3)
    )

    print(
        f"{unit + ' a step (first, s)':22}"
        + "".join(f"{name:>19}" for name in contenders)
        + "  vs best peer"
    )
    ratios = {}
    for name in options.only.split(",") if options.only else workloads:
        torch.compiler.reset()
        torch.manual_seed(0)
        model, batch = workloads[name]()
        expected = trainer("eager", copy.deepcopy(model), batch, False)()
        # ReLU's kink makes a deep network's gradients differ by far more than rounding.
        allowed = (
            2 * error(trainer("eager", copy.deepcopy(model), batch, True)(), expected)
            if bf16
            else 2e-2
        )
        steps, first = {}, {}
        for contender in contenders:
            steps[contender] = trainer(contender, copy.deepcopy(model), batch, bf16)
            start = time.perf_counter()
            off = error(steps[contender](), expected)
            first[contender] = time.perf_counter() - start
            assert off <= allowed, f"{contender}'s gradients on {name} are off by {off:.2g}"
        rounds = [{each: measure(step) for each, step in steps.items()} for _ in range(3)]
        best = {each: min(r[each] for r in rounds) for each in steps}
        ratios[name] = min(best[peer] for peer in peers) / best[judged]
        cells = (f"{best[each] * scale:11.1f} ({first[each]:5.1f})" for each in contenders)
        print(f"{name:22}{''.join(cells)}{ratios[name]:13.2f}x", flush=True)
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    print(
        f"{judged}: {mean:.2f}x the best peer in {options.precision} (geomean); "
        f"worst {ratios[worst]:.2f}x on {worst}"
    )
    return int(mean < options.geomean or ratios[worst] < options.worst)


if __name__ == "__main__":
    sys.exit(main({build.__name__: build for build in (llama, resnet18, mobilenet)}))
