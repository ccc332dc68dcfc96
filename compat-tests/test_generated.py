"""Generated programs on a sick fabric do no worse on our library than on the C library. `make generated` runs more."""

from beds.libraries import distribution, rdma_core_65
from generated.programs import Step, generate
from generated.search import pair, reports, search
from generated.shrink import shrink

SEEDS = range(2500)


def test_generated_programs_break_no_rule(capsys):
    with pair(rdma_core_65() or distribution()) as libraries:
        tally = search(libraries, SEEDS)
        with capsys.disabled():
            print(f"\n{tally}")
        assert not tally.broken, "\n\n".join(reports(libraries, tally, per_rule=1))
    # A model that got stuck early, or in which every call failed, would break no rule either.
    for verb in ("call", "receive"):
        assert all(tally.steps[verb, result] > 30 for result in ("ok", "failed", "left")), tally.steps
    assert tally.steps.total() > 8 * len(SEEDS)


def test_shrinking_leaves_only_what_a_failure_needs():
    def fails(program):
        return any(step.verb == "call" and "bounce" in step.options.get("fates", "") for step in program)

    program = next(filter(fails, map(generate, SEEDS)))
    assert shrink(program, fails) == [Step("open"), Step("call", {"function": "smp_query", "fates": "bounce"})]
