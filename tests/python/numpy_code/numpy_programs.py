"""Random NumPy programs, with state, and the calls that are made of them."""

import contextlib
import textwrap
import types
import warnings
from dataclasses import dataclass, field
from random import Random

import numpy as np
from numpy_statements import FAMILIES, Holes, Unfit
from numpy_values import random_recipe, random_sizes, random_values

# The ways in which a program reaches its state. `self` is an argument, and the rest are captured.
PLACES = ["held", "cell", "box.w", "self.w", "table['w']", "items[0]", "box.inner.rate"]

SOURCE = """\
def enclose():
    cell = None
    def program(self, {parameters}):
        global held
        nonlocal cell
{body}
        return ({results},)
    def set_cell(value):
        nonlocal cell
        cell = value
    return program, lambda: cell, set_cell
"""

LARGEST = 600


class Box:
    pass


def magnitude(values):
    return np.nan_to_num(np.abs(np.asarray(values, complex)), posinf=0)


@contextlib.contextmanager
def strict_casts():
    """NumPy leaves a cast to an integer undefined if the value does not fit, and often says so."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # A ufunc reports the cast to `out` under its own name, and these two are never invalid.
        warnings.filterwarnings("error", "invalid value encountered in (cast|negative|floor)")
        yield


@dataclass
class Call:
    sizes: dict
    seed: int
    # "rebind" or "write", by place: what happens to the state before this call.
    changes: dict


@dataclass
class Program:
    # Recipes, by the name of a parameter or by place.
    arguments: dict
    state: dict
    calls: list
    dynamic: bool
    statements: list = field(default_factory=list)
    results: list = field(default_factory=list)
    # For each inexact result, the expression that its error is relative to.
    scales: dict = field(default_factory=dict)

    def source(self, is_reference=False):
        """Both versions have the same line numbers."""
        lines = []
        for statement in self.statements:
            name = statement.partition(" = ")[0]
            if is_reference and name in self.scales:
                statement += f"; scales[{name!r}] = {self.scales[name]}"
            lines.append(statement)
        body = textwrap.indent("\n".join(lines), " " * 8)
        parameters, results = ", ".join(self.arguments), ", ".join(self.results)
        return SOURCE.format(parameters=parameters, body=body, results=results)

    def __str__(self):
        recipes = [f"{name}: {each}" for name, each in (self.arguments | self.state).items()]
        return "\n".join([self.source(), *recipes, *map(str, self.calls), f"{self.dynamic=}"])


class World:
    """A function with state of its own."""

    def __init__(self, program, is_reference=False):
        self.program, self.self, self.scales = program, Box(), {}
        self.names = vars(types.ModuleType("random_program"))
        self.names.update(np=np, held=None, box=Box(), table={}, items=[None])
        self.names["box"].inner = Box()
        if is_reference:
            self.names.update(scales=self.scales, magnitude=magnitude)
        exec(compile(program.source(is_reference), "<program>", "exec"), self.names)
        self.function, self.get_cell, self.set_cell = self.names["enclose"]()

    def read(self, place):
        return self.get_cell() if place == "cell" else eval(place, self.names, {"self": self.self})

    def bind(self, place, value):
        if place == "cell":
            self.set_cell(value)
        else:
            exec(f"global held; {place} = value", self.names, {"self": self.self, "value": value})

    def prepare(self, call):
        """Changes the state, and gives the arguments."""
        for seed, (place, change) in enumerate(call.changes.items(), call.seed + 10):
            value = self.read(place) if change == "write" else None
            if isinstance(value, np.ndarray):
                value[...] = random_values(value.dtype, value.shape, seed)
            else:
                self.bind(place, self.program.state[place].make(call.sizes, seed))
        recipes = enumerate(self.program.arguments.values(), call.seed)
        return [recipe.make(call.sizes, seed) for seed, recipe in recipes]


def random_calls(random, places):
    calls = []
    for number in range(random.choice([1, 2, 2, 3, 3])):
        if number == 0 or random.random() < 0.3:
            sizes, changes = random_sizes(random), dict.fromkeys(places, "rebind")
        else:
            changed = [place for place in places if random.random() < 0.6]
            changes = {place: random.choice(["rebind", "write"]) for place in changed}
        calls.append(Call(sizes, random.randrange(10**6), changes))
    return calls


class Writer:
    """Tries each statement on the values of the first call, to learn what the next may use."""

    def __init__(self, random, program):
        self.random, self.program = random, program
        world = World(program)
        arguments = dict(zip(program.arguments, world.prepare(program.calls[0]), strict=True))
        self.names = {**world.names, **arguments, "self": world.self, "cell": world.get_cell()}
        self.usable = [*program.state, *arguments]

    def values(self):
        return {name: eval(name, self.names) for name in self.usable}

    def assignment(self, holes):
        """The new value has the kind of the old, so that what is exact stays so in later calls."""
        if not self.program.state:
            raise Unfit
        place = self.random.choice(list(self.program.state))
        kind = np.asarray(holes.values[place]).dtype.kind
        other = holes.pick(lambda value: np.asarray(value).dtype.kind == kind)
        return holes.one_of(f"{place} += 1", f"{place} = {place} + True", f"{place} = +{other}")

    def try_statement(self, family, may_raise):
        holes, name = Holes(self.random, self.values()), f"v{len(self.program.statements)}"
        if family is None:
            text = self.assignment(holes)
        else:
            text = holes.fill(self.random.choice(family.forms.strip().splitlines()).strip())
        gives_value = family is not None and family.gives_value
        statement = f"{name} = {text}" if gives_value else text
        # Constants alone are not traced, and a write to them is refused.
        if not any(each in text for each in self.usable):
            raise Unfit
        try:
            exec(statement, self.names)
        except RuntimeWarning:
            raise Unfit from None
        except Exception:
            if not may_raise:
                raise Unfit from None
            gives_value = False
        if gives_value:
            self.add_value(name, family, holes)
        self.program.statements.append(statement)

    def add_value(self, name, family, holes):
        value = self.names[name]
        is_number = isinstance(value, np.ndarray | np.generic | int | float)
        if not is_number or np.size(value) > LARGEST or np.asarray(value).dtype.kind == "O":
            raise Unfit
        operands = [value, *(eval(text, self.names) for text in holes.chosen.values())]
        if any(np.asarray(each).dtype.kind in family.inexact for each in operands):
            self.program.scales[name] = holes.fill(family.scale)
        else:
            self.usable.append(name)

    def add_statement(self):
        weights = [family.weight for family in FAMILIES]
        (family,) = self.random.choices([*FAMILIES, None], [*weights, 6])
        may_raise = self.random.random() < 0.05
        for _ in range(10):
            with contextlib.suppress(Unfit):
                return self.try_statement(family, may_raise)


def generate(seed):
    random = Random(seed)
    arguments = {"x0": random_recipe(random, ["array"])}
    for number in range(1, random.randint(1, 3)):
        arguments[f"x{number}"] = random_recipe(random, [*["array"] * 3, "scalar", "float", "int"])
    places = random.sample(PLACES, random.choice([0, 1, 1, 2]))
    kinds = ["array", "array", "array", "scalar", "float", "int"]
    state = {place: random_recipe(random, kinds) for place in places}
    program = Program(arguments, state, random_calls(random, places), random.random() < 0.3)
    program.results = ["None"]
    with strict_casts():
        writer = Writer(random, program)
        for _ in range(random.randint(2, 6)):
            writer.add_statement()
    made = [name for name in writer.usable if name.startswith("v")]
    program.results = [*made[-3:], *program.scales] or ["x0"]
    return program
