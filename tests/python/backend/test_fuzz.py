import fuzz_routes
import pytest
from fuzz import check_call, check_program
from random_programs import function_of, generate


@pytest.mark.parametrize("seed", range(10))
def test_a_random_program_gives_the_same_as_eager(seed):
    program = generate(seed)
    counts = check_program(program)
    assert counts["failures"] == 0, str(program)


@pytest.mark.parametrize(("route", "count"), [("compile", 60), ("export", 4)])
def test_random_programs_give_the_same_by_other_routes(route, count):
    calls = 0
    for program in map(generate, range(count)):
        counts = fuzz_routes.check_program(route, program)
        assert counts["failures"] == 0, str(program)
        calls += counts["calls"]
    assert calls >= count // 2


def test_the_comparison_notices_a_wrong_write():
    program = generate(0)
    function = function_of(program.source())

    def wrong(*arguments):
        results = function(*arguments)
        arguments[0].detach().untyped_storage().fill_(1)
        return results

    check_call(program, program.calls[0], function)
    with pytest.raises(AssertionError):
        check_call(program, program.calls[0], wrong)
