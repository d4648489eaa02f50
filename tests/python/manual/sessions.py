"""Runs a page's snippets in order, as a reader would, in the current folder."""

import contextlib
import ctypes
import json
import os
import re
import socket
import subprocess
import sys
import types
from pathlib import Path

from pages import ROOT, PageError, snippets_of

import frit

BUILD = Path(frit.__file__).parents[2]
EMULATOR = BUILD / "python" / "libfrit_emulated_gpus.so"
MAKE_TARGETS = set(re.findall(r"^([a-z][\w-]*):", (ROOT / "Makefile").read_text(), re.MULTILINE))

CPP_HEAD = """\
#include <dlfcn.h>
#include <frit/frit.h>
#include <unistd.h>

#include <cassert>
#include <iostream>

static int channel;

// Snippets in other languages run meanwhile.
static void wait_for_turn() {
  char token = 0;
  std::cout.flush();
  if (write(channel, &token, 1) != 1 || read(channel, &token, 1) != 1) {
    std::exit(0);
  }
}

[[maybe_unused]] static void emulate_gpus(const char* library) {
  void* const install = dlsym(dlopen(library, RTLD_NOW), "frit_install_emulated_gpus");
  reinterpret_cast<void (*)()>(install)();
}
"""
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
MAIN = re.compile(r"^int main\(", re.MULTILINE)


def cpp_snippets(page):
    return [each for each in snippets_of(page) if each.language == "cpp" and each.is_code]


def cpp_statements(snippet):
    if MAIN.search(snippet.code):
        raise PageError(f"{snippet.place}: quote a whole program from= a file that is tested")
    code = f'#line {snippet.line} "{snippet.page}"\n{INCLUDE.sub("", snippet.code)}'
    if "norun" in snippet.marks:
        return f"if (false) {{\n{code}}}\n"
    emulate = f'emulate_gpus("{EMULATOR}");\n' if "gpu" in snippet.marks else ""
    return f"wait_for_turn();\n{emulate}{code}"


def compile_cpp(pages, folder):
    """One program for all the pages, since the headers take longer to compile than the snippets."""
    includes, branches = [], []
    for page in pages:
        snippets = cpp_snippets(page)
        includes += [line for each in snippets for line in INCLUDE.findall(each.code)]
        body = "".join(map(cpp_statements, snippets))
        branches.append(f'if (page == "{page}") {{\n{body}wait_for_turn();\n}}')
    main = ["int main(int, char** argv) {", "const std::string page = argv[1];"]
    main += ["channel = std::stoi(argv[2]);", *branches, "}"]
    source, program = folder / "snippets.cpp", folder / "snippets"
    source.write_text("\n".join([*includes, CPP_HEAD, *main]))

    command = [os.environ.get("CXX", "c++"), "-std=c++20", source, "-o", program]
    command += ["-Wall", "-Wextra", "-Werror", "-Wno-unused-variable"]
    command += [f"-I{ROOT / layer / 'include'}" for layer in ["ir", "frontend"]]
    command += [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lfrit"]
    compiled = subprocess.run(command, capture_output=True, text=True)
    if compiled.returncode != 0:
        raise PageError(compiled.stderr)
    return program


def check_make_targets(place, text):
    for target in re.findall(r"(?:^|`|&& )make +([a-z][\w-]*)", text, re.MULTILINE):
        if target not in MAKE_TARGETS:
            raise PageError(f"{place}: the Makefile has no target {target}")


def check_excerpt(snippet):
    source = " ".join((ROOT / snippet.marks["from"]).read_text().split())
    position = 0
    for part in re.split(r"^ *(?://|#) \.\.\.$", snippet.code, flags=re.MULTILINE):
        position = source.find(" ".join(part.split()), position)
        if position < 0:
            raise PageError(f"{snippet.place}: {snippet.marks['from']} does not hold:\n{part}")


class Session(contextlib.ExitStack):
    """Each language's snippets share their variables, and all of them share the folder."""

    def __init__(self, cpp_program, capture):
        super().__init__()
        self.cpp_program = cpp_program
        self.capture = capture
        self.channel = None
        self.output = ""
        # Dataclasses and Dynamo look a function's module up by its name.
        self.module = sys.modules["page"] = types.ModuleType("page")
        self.callback(sys.modules.pop, "page")

    def run(self, snippet):
        if "from" in snippet.marks:
            check_excerpt(snippet)
        elif snippet.language == "json":
            self.check_json(snippet)
        elif "file" in snippet.marks:
            Path(snippet.marks["file"]).write_text(snippet.code)
        elif "output" in snippet.marks:
            self.check_output(snippet)
        elif snippet.language != "text":
            self.capture.readouterr()
            getattr(self, f"run_{snippet.language}")(snippet)
            self.output = "".join(self.capture.readouterr())

    def check_json(self, snippet):
        value = json.loads(snippet.code)
        path = Path(snippet.marks.get("file", "snippet.json"))
        path.write_text(snippet.code)
        if "format" in value:
            subprocess.run([BUILD / "bin" / "frit", "dump", path], check=True)

    def check_output(self, snippet):
        printed = " ".join(self.output.split())
        for part in re.split(r"\n|\.\.\.", snippet.code):
            if " ".join(part.split()) not in printed:
                raise PageError(f"{snippet.place}: {part!r} is not in the output:\n{self.output}")

    def run_python(self, snippet):
        code = compile("\n" * (snippet.line - 1) + snippet.code, snippet.page, "exec")
        if "gpu" in snippet.marks:
            ctypes.CDLL(str(EMULATOR)).frit_install_emulated_gpus()
        if "norun" not in snippet.marks:
            exec(code, vars(self.module))

    def run_sh(self, snippet):
        check_make_targets(snippet.place, snippet.code)
        only_parse = ["-n"] if "norun" in snippet.marks else []
        folders = [str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
        environment = {"PATH": os.pathsep.join(folders), "PYTHONPATH": str(BUILD / "python")}
        command = ["bash", "-eu", "-o", "pipefail", *only_parse, "-c", snippet.code]
        finished = subprocess.run(command, env=os.environ | environment, stdin=subprocess.DEVNULL)
        if (finished.returncode != 0) != ("fails" in snippet.marks):
            raise PageError(f"{snippet.place}: exit status {finished.returncode}")

    def run_cpp(self, snippet):
        if self.channel is None:
            self.start_cpp(snippet.page)
        if "norun" not in snippet.marks:
            self.channel.send(b".")
            if not self.channel.recv(1):
                raise PageError(f"{snippet.place}: the program ended")

    def start_cpp(self, page):
        program = self.cpp_program()
        self.channel, theirs = socket.socketpair()
        with theirs:
            command = [program, page, str(theirs.fileno())]
            self.enter_context(subprocess.Popen(command, pass_fds=[theirs.fileno()]))
        self.enter_context(self.channel)
        self.channel.recv(1)
