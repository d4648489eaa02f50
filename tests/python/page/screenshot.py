"""Writes the picture of a page that the docs show: screenshot.py FILE.png"""

import sys
import tempfile
from pathlib import Path

from browser import Browser

import frit


def feed_forward(x, gain, gate, up, down):
    normed = x * frit.rsqrt((x * x).mean(-1, True) + 1e-6) * gain
    hidden = frit.silu(normed @ gate) * (normed @ up)
    return x + hidden @ down


def main(path):
    sizes = [(256, 512), (512,), (512, 1536), (512, 1536), (1536, 512)]
    page = frit.explain(feed_forward, *map(frit.randn, sizes))
    with tempfile.TemporaryDirectory() as folder, Browser(Path(folder)) as browser:
        browser.open(page, width=1280, height=860)
        browser.click("#steps button", 2)
        Path(path).write_bytes(browser.screenshot())


if __name__ == "__main__":
    main(*sys.argv[1:])
