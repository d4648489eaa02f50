"""Drives headless Chromium through its DevTools pipe, so that nothing listens on the network."""

import base64
import json
import subprocess
from pathlib import Path

KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}
# Chromium takes its commands on descriptor 3 and answers on 4. Its sandbox needs privileges that
# containers lack, and it opens only our own pages.
COMMAND = """exec chromium-headless-shell --remote-debugging-pipe --no-sandbox --disable-gpu \
    --disable-background-networking --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"""


class Browser:
    def __init__(self, folder: Path):
        self.folder = folder
        self.process = subprocess.Popen(
            ["sh", "-c", COMMAND, folder / "profile"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.unread = b""
        self.events = []
        self.session = {}
        self.count = 0
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Runtime", "Log", "Network":
            self.send(f"{domain}.enable")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)  # It ends when its pipe does.

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            if not more:
                raise RuntimeError("chromium-headless-shell has ended, or is not installed")
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def send(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != self.count:
            self.events.append(answer)
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def open(self, page, width=1400, height=860, scheme="light", scale=1):
        path = self.folder / f"page{self.count}.html"
        path.write_text(page, encoding="utf-8")
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)
        self.events = []
        self.send("Page.navigate", url=path.as_uri())
        while not self.events_of("Page.loadEventFired"):
            self.events.append(self.receive())

    def events_of(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["result"]["description"])
        return answer["result"].get("value")

    def each(self, selector, of="element.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((element) => {of})")

    def click(self, selector, number=0):
        """With the mouse, so whatever covers the element gets the click."""
        element = f"document.querySelectorAll({json.dumps(selector)})[{number}]"
        self.evaluate(f"{element}.scrollIntoView({{block: 'nearest', inline: 'nearest'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in "mousePressed", "mouseReleased":
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, *keys):
        for key in keys:
            details = {"windowsVirtualKeyCode": KEY_CODES[key]} if key[1:] else {"text": key}
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key, **details)
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])
