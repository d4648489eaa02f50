"""How frit behaves in the process that it shares: seeds, exit, stacks and signals."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import frit


def output_of(script):
    done = subprocess.run(
        # Since 3.12, Python warns of any fork in a process that has threads.
        [sys.executable, "-W", "ignore:This process", "-c", textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"FRIT_CACHE_MB": "0"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_processes_draw_alike_only_if_they_are_seeded():
    script = """
        import os, frit
        def draw_in_child():
            if os.fork() == 0:
                print(frit.rand(4).tolist(), flush=True)
                os._exit(0)
            os.wait()
        draw_in_child(), draw_in_child()
        print(frit.rand(4).tolist(), flush=True)
        frit.manual_seed(1)
        draw_in_child()
    """
    first, second = (output_of(script).splitlines() for _ in range(2))
    assert len({*first[:3], *second[:3]}) == 6
    frit.manual_seed(1)
    assert first[3] == second[3] == str(frit.rand(4).tolist())


def test_exit_while_daemon_threads_call_trace_and_compile():
    output_of("""
        import itertools, threading, time, numpy as np, frit
        warm, x = frit.compile(lambda x: frit.tanh(x @ x)), np.ones((64, 64), "f4")
        def slow_body(x):
            while True:
                x + 1, time.sleep(0.001)
        works = [
            lambda n: warm(x),
            lambda n: frit.tanh(x),
            lambda n: frit.compile(slow_body)(frit.ones(2)),
            lambda n: frit.compile(lambda x: frit.sin(x) * n)(frit.ones(n)),
            lambda n: frit.compare(frit.compile(lambda x: frit.erf(x) + n), frit.ones(n)),
        ]
        def serve(work):
            for n in itertools.count(1):
                work(n)
        warm(x)
        for work in works:
            threading.Thread(target=serve, args=[work], daemon=True).start()
        time.sleep(0.2)
    """)


def test_a_stack_of_128_kib_is_enough(tmp_path):
    output = output_of(f"""
        import threading, frit
        frit.manual_seed(0)
        def network(x):
            for step in range(300):
                x = frit.tanh(x) * (1.01 + step * 1e-6)
            x = frit.conv2d(x, frit.ones(4, 4, 3, 3) / 36)
            x = frit.scaled_dot_product_attention(x, x, x, is_causal=True)
            return frit.sort(frit.softmax(x @ x, -1) ** x)[0]
        def work():
            function, x = frit.compile(network, dynamic=True), frit.rand(1, 4, 20, 20)
            print(frit.compare(function, x).ok)
            for stage in ("graph", "decomposed", "loops", "llvm", "json", "html", "cuda"):
                function.dump(stage)
            function.save({str(tmp_path / "model.frit")!r})
            print(tuple(frit.load({str(tmp_path / "model.frit")!r})(x).shape))
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    """)
    assert output == "True\n(1, 4, 18, 18)\n"


@pytest.fixture
def interrupt_soon():
    """Sends a signal after some processor time, with Ctrl-C's own handler."""
    former = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, former)


def test_ctrl_c_is_seen_between_the_steps_of_a_call(interrupt_soon):
    @frit.compile(dynamic=True, threads=1)
    def function(x, last):
        for _ in range(200):
            x = x @ x
        last.copy_(x[0, 0])

    last = frit.ones(())
    function(frit.zeros(3, 3), frit.ones(()))
    x = frit.zeros(1500, 1500)
    function.prepare(x, last)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        function(x, last)
    assert last.item() == 1
    function(frit.zeros(3, 3), last)
    assert last.item() == 0


def test_a_signal_handler_may_fork_during_a_call_on_several_threads():
    output = output_of("""
        import os, signal, frit
        @frit.compile(threads=2)
        def function(x):
            for _ in range(60):
                x = x @ x
            return x
        x, children = frit.eye(900), []
        function.prepare(x)
        signal.signal(signal.SIGALRM, lambda *_: children.append(os.fork()))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        is_right = function(x).sum().item() == 900
        if children == [0]:
            os._exit(0 if is_right else 1)
        print(is_right, os.waitpid(children[0], 0)[1])
    """)
    assert output == "True 0\n"


def test_ctrl_c_is_seen_between_the_kernels_of_a_compile(interrupt_soon, monkeypatch):
    monkeypatch.setenv("FRIT_CACHE_MB", "0")

    @frit.compile
    def function(x):
        results = [frit.softmax(x[:length], 0) for length in range(100, 400)]
        interrupt_soon()
        return results

    with pytest.raises(KeyboardInterrupt):
        function.prepare(frit.ones(400))
    assert function.stats().compiles == 0
