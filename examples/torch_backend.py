"""Trains a small PyTorch model through frit, then checks its inference against eager."""

import torch
from torch import nn

import frit


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 1))
    points = torch.randn(512, 2)
    heights = (points[:, :1] * points[:, 1:]).tanh()

    # With the fallback off, an op that frit lacks is an error, so frit runs all of the model.
    training = torch.compile(model, backend="frit", options={"fallback": False})
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(101):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(training(points), heights)
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")

    serving = torch.compile(model.eval(), backend="frit", dynamic=True, options={"freeze": True})
    with torch.no_grad():
        report = frit.compare(serving, torch.randn(100, 2))
    print(report)
    raise SystemExit(not report.ok)


if __name__ == "__main__":
    main()
