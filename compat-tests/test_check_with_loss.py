"""ibmad-check on fabrics that lose packets: no false alarm, no missed fault, and a verdict that admits its gaps."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from beds.check import FAST, assert_agreed_with_gaps, assert_passed, checks, facts, losses, spoiled_library
from beds.check import check_simulated as check
from beds.fabric import simulated_fabric
from beds.libraries import PROGRAMS, distribution, shared_object

SMP_BY_LID, PERFORMANCE = 0x01, 0x04
#: Under heavy loss a run mostly waits, so several fabrics run at once. docs/check.md gives the command for more runs.
FABRICS, RUNS = 4, int(os.environ.get("CHECK_RUNS", "8"))


@pytest.fixture(scope="module")
def fabric():
    with simulated_fabric(2, 6) as running:
        yield running


def lids(fabric, name):
    listing = fabric.run(distribution(), "/usr/sbin/ibnetdiscover").stdout
    return set(re.findall(rf'# "{name}" lid (\d+)', listing))


def check_losing(fabric, mgmt_class, targets, *arguments, **settings):
    preload = str(shared_object(PROGRAMS / "lost_requests.c"))
    env = {"LD_PRELOAD": preload, "LOSE_CLASS": str(mgmt_class), "LOSE_LIDS": f" {' '.join(targets)} ", **settings}
    return check(fabric, *FAST, *arguments, env=env)


def test_heavy_loss_raises_no_false_alarm_and_hides_no_spoiled_bit():
    spoiled = spoiled_library()

    def on_one_fabric(_):
        with simulated_fabric() as lossy:
            for switch in ("Leaf1", "Leaf2", "Spine1"):
                lossy.console(f'Error "{switch}" 40')
            sound = [check(lossy, *FAST, "-t", 100) for _ in range(RUNS // FABRICS)]
            return sound, check(lossy, *FAST, "-t", 100, "--library", spoiled, env={"SPOIL": "bit from a switch"})

    with ThreadPoolExecutor(FABRICS) as pool:
        results = list(pool.map(on_one_fabric, range(FABRICS)))
    for sound, faulty in results:
        assert [done.stdout for done in sound if done.returncode or not checks(done, "partial")] == []
        assert faulty.returncode == 1, faulty.stdout
        found = checks(faulty, "FAILED")
        assert set(found) <= {"SMPs by route", "SMPs by LID"} and all(line.endswith(" differ") for line in found.values()), faulty.stdout


def test_a_library_that_only_times_out_is_not_approved(fabric):
    done = check(fabric, *FAST, "--library", spoiled_library(), env={"SPOIL": "never gets counters"})
    assert (done.returncode, checks(done, "FAILED")) == (2, {}), done.stdout
    assert checks(done, "UNCLEAR")["counters"].endswith("the C library got a reply 12 times in a row, and this library never")
    assert facts(done)["Verdict"] == "could not tell, because only the C library got replies in: counters"


def test_the_verdict_says_that_a_check_was_cut_short(fabric):
    done = check_losing(fabric, PERFORMANCE, lids(fabric, r"Host\d+"), "-t", 300)
    assert_agreed_with_gaps(done, "partly compared: queued sweep; cut short: counters")
    assert checks(done, "stopped")["counters"].endswith("timeouts left 8 questions open, and the rest was not asked")
    assert re.search(r"left out: 1\d nodes whose counters could not be read$", checks(done, "partial")["queued sweep"])


def test_the_verdict_says_that_a_node_dropped_everything():
    with simulated_fabric() as sick:
        sick.console('Error "Host5"[1] 100')
        done = check(sick, *FAST)
    assert_agreed_with_gaps(done, "partly compared: sample")
    assert checks(done, "partial")["sample"] == "9 nodes, of which 4 switches: a part of the fabric; some nodes did not answer"


def test_agents_that_never_answer_give_no_data(fabric):
    done = check_losing(fabric, PERFORMANCE, lids(fabric, r"\w+"), "-t", 300, "-n", 3)
    assert_agreed_with_gaps(done, "no data: counters, queued sweep")
    assert re.fullmatch("3 questions, .* give its index with -Y", checks(done, "no data")["counters"]) and losses(done)[:2] == (3, 3)


def test_it_says_that_only_the_local_node_answers_smps_by_lid(fabric):
    done = check_losing(fabric, SMP_BY_LID, lids(fabric, r"(?!Host2\b)\w+"), "-t", 300, "-n", 3)
    assert_agreed_with_gaps(done, "partly compared: SMPs by LID")
    assert checks(done, "partial")["SMPs by LID"].endswith("no other node answers SMPs by LID, which is normal on XDR fabrics")


def test_one_silent_node_brings_no_advice(fabric):
    done = check_losing(fabric, SMP_BY_LID, lids(fabric, "Host7"), "-t", 300)
    assert checks(done, "partial")["SMPs by LID"].endswith("answers agree; timeouts left 1 question open")


def test_it_counts_a_question_that_only_the_c_library_loses(fabric):
    """Each library's first request to the host vanishes. Ours repeats it within the timeout."""
    done = check_losing(fabric, PERFORMANCE, lids(fabric, "Host7"), "-t", 2000, LOSE_ONCE="1")
    assert_passed(done)
    assert losses(done)[:2] == (1, 0)
