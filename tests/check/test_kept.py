"""Each rule on kept work, beside the cases that it must and must not match."""

from dataclasses import replace

import pytest

from slurmfault._check.work import kept
from slurmfault._check.work.clocks import Contrast, witnesses
from slurmfault._check.work.gauge import Amount, Count, Reading, Seconds
from slurmfault._check.work.kept import Experiment

NUMBERED = Count(20, "steps", [str(n) for n in range(1, 21)], True)
LINES, WRITES = Count(20, "lines", (), True), Count(20, "writes")


def reading(time, count=None, elapsed=None, computes=False, has_saved=True):
    """A whole run has 20 of its count, and takes 20 s. Each amount is (before, after)."""
    return Reading(
        counts={"count": Amount(*(count or time))},
        effort=Amount(*time),
        elapsed=Amount(*(elapsed or time)),
        computing=time[1] if computes else 0,
        has_saved=has_saved,
    )


def computing(time, count):
    return reading(time, count, computes=True)


def importing(left, seconds, asleep=None):
    """It computes for that long at its start, and then sleeps through the steps that are left."""
    run = reading((seconds + 21 - left, seconds + (asleep or left)), (21 - left, left))
    return replace(run, computing=seconds)


def led_in(run, seconds):
    """It computes for that long before it reads its checkpoint."""
    return replace(run, lead_in=Seconds(seconds, seconds, seconds))


def decided(trial, *later, count=None, clean=None, **more):
    """The rule that decides, or None."""
    clean = clean or [reading((0, 20), computes=bool(trial.computing))] * 2
    facts = Experiment(
        counts={"count": count} if count else {},
        clean=clean,
        trial=trial if count else Reading(**vars(trial) | {"counts": {}}),
        pairs=[(trial, late) for late in later],
        **more,
    )
    judge = kept.PAIRED if later else kept.ALONE
    rule = next((rule for rule in judge.rules if rule(facts)), None)
    outcome = kept.decide(facts)
    assert (outcome is None) == (rule is None)
    return rule and rule.__name__, outcome


def rule_for(*readings, **more):
    return decided(*readings, **more)[0]


RESUMED, RESUMED_LATE = reading((11, 12)), reading((17, 4))
RESTARTED, RESTARTED_LATE = reading((11, 20)), reading((17, 20))
WARMED, WARMED_LATE = reading((11, 13)), reading((17, 13))
CARRIES_ON = {"ran_again": False}


@pytest.mark.parametrize(
    ("trial", "more", "rule"),
    [
        (reading((11, 9)), {"count": LINES, **CARRIES_ON}, "it_did_nothing_twice"),
        (reading((11, 10)), {"count": LINES, **CARRIES_ON}, None),
        (reading((11, 12)), {"count": WRITES, **CARRIES_ON}, "it_did_nothing_twice"),
        (reading((11, 13)), {"count": WRITES, **CARRIES_ON}, None),
        (reading((11, 30), (11, 9)), {"count": LINES, **CARRIES_ON}, "it_did_nothing_twice"),
        (reading((11, 20), (0, 20)), {"count": LINES, **CARRIES_ON}, None),
        (reading((11, 12)), CARRIES_ON, "it_did_nothing_twice"),
        (reading((11, 13)), CARRIES_ON, None),
        (reading((11, 9), elapsed=(11, 20)), CARRIES_ON, None),
        (reading((11, 9)), {"count": LINES}, None),
        (reading((11, 9)), {"count": LINES, "kills": True, **CARRIES_ON}, None),
        (reading((11, 20), has_saved=False), {}, "it_had_saved_nothing"),
        (reading((11, 9), elapsed=(11, 20), has_saved=False), {}, "it_had_saved_nothing"),
        (reading((11, 20), has_saved=False), CARRIES_ON, None),
        (reading((11, 9), has_saved=False), {}, None),
        (RESTARTED, {}, None),
        (RESTARTED, {"count": LINES}, "it_did_everything_again"),
        (reading((11, 20), (11, 19)), {"count": LINES}, None),
        (reading((11, 20), (11, 25)), {"count": WRITES}, None),
        (reading((11, 9), (11, 20)), {"count": LINES}, None),
        (reading((11, 20), elapsed=(11, 9)), {"count": LINES}, None),
    ],
)
def test_what_a_trial_shows_by_itself(trial, more, rule):
    assert rule_for(trial, **more) == rule


BY_PROOF = "no_more_is_left_than_where_work_was_kept"
COUNTED, TIMED = ({"proof": kept.Proof(RESUMED, names)} for names in (["count"], []))


@pytest.mark.parametrize(
    ("trial", "more", "rule"),
    [
        (RESUMED, {"count": LINES, **COUNTED}, BY_PROOF),
        (reading((11, 20), (11, 12)), {"count": LINES, **COUNTED}, BY_PROOF),
        (reading((11, 12), (11, 13)), {"count": LINES, **COUNTED}, None),
        (reading((11, 12)), {"count": LINES, "kills": True, **COUNTED, **CARRIES_ON}, None),
        (RESUMED, TIMED, BY_PROOF),
        (reading((11, 20), (11, 12)), {"count": LINES, **TIMED}, None),
        (reading((11, 13)), TIMED, None),
        (reading((11, 12), elapsed=(11, 14)), TIMED, None),
        (reading((11, 19.5)), {"proof": kept.Proof(reading((11, 19.5)), [])}, None),
    ],
)
def test_a_run_that_kept_its_work_vouches_for_one_with_no_more_left(trial, more, rule):
    assert rule_for(trial, **more) == rule


def test_the_figure_is_of_the_trials_own_run_wherever_work_was_lost():
    shares = [
        decided(RESUMED, count=LINES, **COUNTED),
        decided(RESUMED, RESUMED_LATE, count=LINES, kills=True, **CARRIES_ON),
    ]

    assert [outcome.share for _, outcome in shares] == [0.73, 0.73]


def test_a_count_that_time_has_borne_out_once_is_believed():
    pair = [reading((3, 20)), reading((17, 20), (17, 4))]

    assert rule_for(*pair, count=LINES, **COUNTED) == LESS_BY_COUNT
    assert rule_for(*pair, count=LINES, **TIMED) is None


LESS_BY_COUNT, LESS_BY_TIME = "counts_show_that_less_is_left", "time_shows_that_less_is_left"
SAME_BY_COUNT = "counts_show_that_as_much_is_left"
SAME_BY_TIME = "time_shows_that_as_much_is_left"
# It starts up for 16 of its 20 s, and the machine's speed hides the rest.
SLOW_START = [reading((18, 18), (11, 12), computes=True), reading((19, 19), (17, 4), computes=True)]
# Time falls with the later fault, but by less than its noise.
FAINT = [reading((11, 9), (11, 12), computes=True), reading((17, 6.8), (17, 4), computes=True)]
NAMES_SKIPPED = [reading((11, 12), (11, 20)), reading((17, 4), (17, 20))]
SPINNER = [reading((0, 20), elapsed=(0, 20)), reading((0, 8), elapsed=(0, 20))]
SPUN = [reading((4, 5), elapsed=(11, 12)), reading((17, 5), elapsed=(17, 4))]
LOADED = [reading((0, 20), elapsed=(0, 20)), reading((0, 20), elapsed=(0, 60))]
PAIRS = {
    "resumes": ([RESUMED, RESUMED_LATE], {"count": WRITES}, LESS_BY_COUNT),
    "resumes in silence": ([RESUMED, RESUMED_LATE], {}, LESS_BY_TIME),
    "a fall within the noise needs a second pair": (FAINT, {"count": NUMBERED}, None),
    "which settles numbered steps": ([*FAINT, FAINT[1]], {"count": NUMBERED}, LESS_BY_COUNT),
    "a count that may go by the clock needs one too": (FAINT, {"count": WRITES}, None),
    "which lowers the noise": ([*FAINT, FAINT[1]], {"count": WRITES}, LESS_BY_COUNT),
    "a slow start asks for another pair": (SLOW_START, {"count": NUMBERED, "start_up": 0.85}, None),
    "which does not settle a count that repeats": (
        [*SLOW_START, SLOW_START[1]],
        {"count": WRITES, "start_up": 0.85},
        None,
    ),
    "or one that varies": (
        [*SLOW_START, reading((19, 19), (17, 6), computes=True)],
        {"count": WRITES, "start_up": 0.85},
        None,
    ),
    "or two faults that lie far apart": (
        [computing((13, 19), (11, 12)), *[computing((19, 19), (17, 4))] * 2],
        {"count": NUMBERED, "start_up": 0.85},
        None,
    ),
    "a count is not believed where a slow start hides its saving": (
        [*SLOW_START, SLOW_START[1], SLOW_START[1]],
        {"count": NUMBERED, "start_up": 0.85},
        None,
    ),
    "but what comes before the checkpoint is read is left out": (
        [led_in(SLOW_START[0], 15.6), led_in(SLOW_START[1], 18.2)],
        {"count": NUMBERED, "start_up": 0.8},
        LESS_BY_COUNT,
    ),
    "which also shows work that is done again behind a slow start": (
        [
            led_in(computing((15, 20), (11, 12)), 14),
            *[led_in(computing((19, 18), (17, 4)), 12)] * 2,
        ],
        {"count": NUMBERED, "start_up": 0.6},
        SAME_BY_TIME,
    ),
    "lead-ins that differ may hold work": (
        [SLOW_START[0], led_in(SLOW_START[1], 18.2)],
        {"count": NUMBERED, "start_up": 0.8},
        None,
    ),
    "a saving just past the noise needs the word of a clean run": (
        [computing((11, 22), (11, 12)), computing((17, 15), (17, 4))],
        {"count": NUMBERED, "start_up": 0.4},
        None,
    ),
    "a clean run can deny a saving between the faults": (
        [reading((11, 28), (11, 12)), reading((17, 20), (17, 4))],
        {"count": NUMBERED},
        None,
    ),
    "a slow start that is timed precisely denies a count": (
        [reading((17, 20), (11, 12)), *[reading((19.5, 20), (17, 4))] * 2],
        {"count": NUMBERED, "start_up": 0.81},
        SAME_BY_TIME,
    ),
    "a slow start that is timed well still counts": (
        [reading((18, 20), (11, 12)), *[reading((19.5, 20), (17, 4))] * 2],
        {"count": NUMBERED, "start_up": 0.6},
        SAME_BY_TIME,
    ),
    "starts over": ([RESTARTED, RESTARTED_LATE], {"count": WRITES}, SAME_BY_COUNT),
    "starts over in silence": ([RESTARTED, RESTARTED_LATE], {}, SAME_BY_TIME),
    "a faint fall beside a count is no start from scratch": (
        [computing((11, 22), (11, 12)), *[computing((17, 19), (17, 4))] * 2],
        {"count": NUMBERED},
        None,
    ),
    "a count alone proves nothing after a warm-up": (
        [computing((11, 9), (11, 12)), *[computing((17, 8.6), (17, 4))] * 2],
        {"count": NUMBERED},
        None,
    ),
    "one slow run is no sign of that": ([RESUMED, RESTARTED_LATE], {}, None),
    "skips a warm-up": ([WARMED, WARMED_LATE], {"count": NUMBERED}, SAME_BY_COUNT),
    "which lines without numbers do not show at once": (
        [WARMED, WARMED_LATE],
        {"count": LINES},
        None,
    ),
    "skips a warm-up in silence": ([WARMED, WARMED_LATE, WARMED_LATE], {}, SAME_BY_TIME),
    "which one pair does not show": ([WARMED, WARMED_LATE], {}, None),
    "skips most of its work as a warm-up": ([reading((13, 8)), reading((17, 8))], {}, None),
    "which its count shows when it repeats": (
        [reading((13, 8)), reading((17, 8)), reading((17, 8))],
        {"count": LINES},
        SAME_BY_COUNT,
    ),
    "redoes its work quietly": (
        [reading((11, 20), (11, 12)), *[reading((17, 20), (17, 4))] * 2],
        {"count": NUMBERED},
        SAME_BY_TIME,
    ),
    "which one slow run does not show": (
        [reading((11, 20), (11, 12)), reading((17, 20), (17, 4))],
        {"count": NUMBERED},
        None,
    ),
    "redoes it quietly after a warm-up": (
        [reading((11, 13), (11, 12)), reading((17, 13), (17, 4))],
        {"count": NUMBERED},
        None,
    ),
    "prints the steps that it skips": (NAMES_SKIPPED, {"count": LINES}, None),
    "which time shows when it repeats": (
        [*NAMES_SKIPPED, NAMES_SKIPPED[1]],
        {"count": LINES},
        LESS_BY_TIME,
    ),
    "one write fewer is chance": (
        [reading((11, 20), (11, 20)), reading((17, 20), (17, 19))],
        {"count": WRITES},
        SAME_BY_TIME,
    ),
    "two faults at one place show nothing": (
        [reading((11, 10), (9, 10)), reading((11.5, 10), (14, 10))],
        {"count": WRITES},
        None,
    ),
    "a count that did not move shows nothing": (
        [reading((11, 13), (5, 5), computes=True), reading((15, 13), (5, 5), computes=True)],
        {"count": WRITES},
        None,
    ),
    "the load fell, and the job spins": (
        [RESTARTED, reading((17, 6), elapsed=(17, 20))],
        {},
        None,
    ),
    "the load rose, and the job computes": (
        [RESUMED, reading((17, 4), elapsed=(17, 20))],
        {},
        None,
    ),
    "which one more pair settles": (
        [RESUMED, reading((17, 4), elapsed=(17, 20)), RESUMED_LATE],
        {},
        LESS_BY_TIME,
    ),
    "elapsed time that is unsteady has no say": (
        [RESUMED, reading((17, 4), elapsed=(17, 60))],
        {"clean": LOADED},
        LESS_BY_TIME,
    ),
    "nor has effort that is": ([*SPUN, SPUN[1]], {"clean": SPINNER}, LESS_BY_TIME),
    "but elapsed time alone must repeat": (SPUN, {"clean": SPINNER}, None),
    "and hold over all pairs": (
        [*SPUN, reading((17, 5), elapsed=(17, 20))],
        {"clean": SPINNER},
        None,
    ),
    "a count that falls from more than a whole run has skipped nothing": (
        [computing((11, 15), (7, 33)), *[computing((17, 12.5), (13, 20))] * 2],
        {"count": WRITES},
        None,
    ),
    "a hint of a saving is none": (
        [computing((11, 13), (11, 12)), *[computing((17, 10.8), (17, 4))] * 2],
        {"count": NUMBERED},
        None,
    ),
    "but effort alone does not overrule a count and elapsed time": (
        [reading((11, 20), (11, 12)), *[reading((17, 20), (17, 4), elapsed=(17, 4))] * 2],
        {"clean": LOADED, "count": WRITES},
        None,
    ),
    "a shorter start is no excuse": (
        [computing((16, 19), (11, 12)), *[reading((19, 17), (17, 4), (19, 15), True)] * 2],
        {"count": NUMBERED, "start_up": 0.7},
        None,
    ),
    "nor is a saving within the noise enough": (
        [computing((15, 19), (11, 12)), computing((19, 16), (17, 4))],
        {"count": NUMBERED, "start_up": 0.7},
        None,
    ),
    "even if it repeats": (
        [computing((15, 19), (11, 12)), *[computing((19, 16), (17, 4))] * 2],
        {"count": NUMBERED, "start_up": 0.7},
        None,
    ),
    "or if numbered steps fall in each pair": (
        [computing((11, 12), (11, 14)), *(computing((14, 10.2), (14, n)) for n in (9, 10))],
        {"count": NUMBERED},
        None,
    ),
    "however often it repeats": (
        [computing((15, 19), (11, 12)), *[computing((19, 17), (17, 4))] * 3],
        {"count": NUMBERED, "start_up": 0.7},
        None,
    ),
    "elapsed time that falls only once denies nothing": (
        [
            reading((11, 20), (11, 12)),
            reading((17, 20), (17, 4), elapsed=(17, 4)),
            reading((17, 20), (17, 4), elapsed=(17, 40)),
        ],
        {"clean": LOADED, "count": WRITES},
        SAME_BY_TIME,
    ),
    "numbered steps show that two faults lay apart": (
        [reading((11, 20), (9, 20)), reading((11.5, 20), (14, 20))],
        {"count": NUMBERED},
        SAME_BY_COUNT,
    ),
    "a count must fall in every pair": (
        [RESUMED, RESUMED_LATE, reading((17, 4), (17, 12))],
        {"count": NUMBERED},
        LESS_BY_TIME,
    ),
    "and stay in every pair": (
        [RESTARTED, RESTARTED_LATE, reading((17, 20), (17, 21))],
        {"count": WRITES},
        SAME_BY_TIME,
    ),
    "one sign against a count asks for another pair": (
        [reading((11, 20), (11, 20), computes=True), reading((17, 17), (17, 20), computes=True)],
        {"count": WRITES},
        None,
    ),
    "a fall within the noise is nearer to kept work, and still needs a second pair": (
        [computing((11, 10), (11, 12)), computing((15, 7.6), (17, 4))],
        {"count": NUMBERED},
        None,
    ),
    "a clear fall in time bears out a count at once": (
        [RESUMED, RESUMED_LATE, reading((17, 4), (17, 5))],
        {"count": WRITES},
        LESS_BY_COUNT,
    ),
    "numbered steps fall although effort puts the faults at one place": (
        [computing((15, 12), (11, 12)), computing((16, 4), (17, 4))],
        {"count": NUMBERED},
        LESS_BY_COUNT,
    ),
    "which other counts may not": (
        [reading((15, 12), (11, 12)), reading((16, 4), (17, 4))],
        {"count": WRITES},
        LESS_BY_TIME,
    ),
    "against a count, time must save most of the work between the faults": (
        [reading((11, 8), (11, 20)), *[reading((17, 5), (17, 20))] * 2],
        {"count": LINES},
        None,
    ),
    "and half of all that came before": (
        [reading((11, 20), (11, 20)), *[reading((17, 13), (17, 20))] * 2],
        {"count": LINES},
        None,
    ),
    "a large saving of time against a count asks for another pair": (
        [reading((13, 8)), reading((17, 8))],
        {"count": NUMBERED},
        None,
    ),
    "all of a count is left, but the faults came at one place": (
        [computing((9, 17), (9, 20)), computing((9.5, 17), (14, 20))],
        {"count": WRITES},
        None,
    ),
    "all of a count is left, but time shows a saving": (
        [computing((9, 14), (9, 20)), computing((14, 14), (14, 20))],
        {"count": WRITES},
        None,
    ),
    "part of a count is left, but the faults came at one place": (
        [reading((11, 10), (9, 10)), *[reading((11.5, 10), (14, 10))] * 2],
        {"count": WRITES},
        None,
    ),
    "a count that has not grown between the faults tells nothing": (
        [computing((11, 14), (5, 5)), *[computing((15, 14), (5, 5))] * 2],
        {"count": NUMBERED},
        SAME_BY_TIME,
    ),
    "numbered steps of a job that sleeps need only its sleep": (
        [RESUMED, reading((17, 4), elapsed=(17, 40))],
        {"count": NUMBERED},
        LESS_BY_COUNT,
    ),
    "unlike its other counts": (
        [RESUMED, reading((17, 4), elapsed=(17, 40))],
        {"count": WRITES},
        None,
    ),
    "and the steps of one that may spin": (
        [computing((11, 12), None), reading((17, 4), elapsed=(17, 40), computes=True)],
        {"count": NUMBERED},
        None,
    ),
    "sleep shows what a long import hides": (
        [importing(12, 60), importing(4, 70)],
        {"count": NUMBERED, "clean": [importing(20, 60)] * 2},
        LESS_BY_COUNT,
    ),
    "unless too much of it is left": (
        [importing(12, 60, 19), importing(4, 70, 13)],
        {"count": NUMBERED, "clean": [importing(20, 60)] * 2},
        None,
    ),
    "or it hardly falls": (
        [importing(12, 60, 6), importing(4, 70, 4)],
        {"count": NUMBERED, "clean": [importing(20, 60)] * 2},
        None,
    ),
    "numbered steps that repeat outweigh it": (
        [computing((11, 20), (11, 20)), *[computing((17, 17), (17, 20))] * 2],
        {"count": NUMBERED},
        SAME_BY_COUNT,
    ),
    "which other lines do not": (
        [computing((11, 20), (11, 18)), *[computing((17, 17), (17, 18))] * 2],
        {"count": LINES},
        None,
    ),
    "and no count outweighs both signs": (
        [computing((11, 10), (11, 20)), *[computing((17, 7.5), (17, 20))] * 2],
        {"count": NUMBERED},
        None,
    ),
    "far more left after the late fault is only load": ([RESTARTED, reading((17, 30))], {}, None),
    "time that has saved most of the work never says that it starts over": (
        [reading((13, 8)), *[reading((17, 8))] * 2],
        {},
        None,
    ),
    "a warm-up that the other clock disputes may be kept work": (
        [WARMED, *(reading((17, 13), elapsed=(17, left)) for left in (4, 11.5))],
        {},
        None,
    ),
    "steps that a buffer held back speak against time too": (
        [reading((11, 12), (0, 20)), reading((17, 4), (0, 20))],
        {"count": NUMBERED},
        None,
    ),
    "but the lines of a final report do not": (
        [reading((11, 12), (0, 20)), reading((17, 4), (0, 20))],
        {"count": LINES},
        LESS_BY_TIME,
    ),
    "against a count, a saving just past the noise is too little": (
        [computing((11, 12), (11, 20)), *[computing((15, 9), (17, 20))] * 2],
        {"count": LINES},
        None,
    ),
    "all of a count is left, but time is too coarse to agree": (
        [computing((6, 17), (6, 20)), computing((11, 17), (11, 20))],
        {"count": LINES},
        None,
    ),
    "where the faults came at one place, it is left to time": (
        [reading((9, 20)), reading((9.5, 20), (14, 20))],
        {"count": WRITES},
        SAME_BY_TIME,
    ),
    "steps must lie apart in every pair": (
        [computing((9, 15), (9, 15)), *(computing((14, 15), (n, 15)) for n in (14, 10))],
        {"count": NUMBERED},
        SAME_BY_TIME,
    ),
    "a slow second half is no kept work": ([reading((11, 28)), reading((17, 20))], {}, None),
}


@pytest.mark.parametrize("case", PAIRS)
def test_what_a_second_moment_shows(case):
    readings, more, rule = PAIRS[case]

    assert rule_for(*readings, **more) == rule


@pytest.mark.parametrize(
    ("readings", "more", "share", "evidence"),
    [
        (
            [RESUMED, RESUMED_LATE],
            {"count": NUMBERED},
            0.73,
            "It stopped at step 11, and went on from step 8; 73% kept.",
        ),
        (
            [RESUMED, RESUMED_LATE],
            {"count": LINES},
            0.73,
            "Of its 20 lines, it had 12 left after an earlier fault, and 4 after a later one; 73%",
        ),
        ([computing((5, 19), (5, 15)), computing((17, 4), None)], {"count": WRITES}, 1, "Of its"),
        ([RESUMED, RESUMED_LATE], {"count": WRITES}, 0.75, "Of its 20 writes"),
        ([computing((5, 16), None), computing((17, 4), None)], {}, 0.8, "Of its 20.0 s"),
        ([reading((11, 12), (0, 12)), reading((17, 4), (0, 4))], {"count": LINES}, 0.75, "Of its"),
        ([RESUMED, RESUMED_LATE], {"start_up": 0.15}, 1, "Of its 20.0 s of work, it had 12.0 s"),
        ([RESTARTED, RESUMED_LATE], {"count": NUMBERED}, 0, "It did all its work again"),
        ([reading((11, 20), (11, 12)), RESUMED_LATE], {"count": NUMBERED}, 0.73, "It stopped"),
        ([reading((11, 20), elapsed=(11, 9)), RESUMED_LATE], {"count": NUMBERED}, 0.05, "Of its"),
        ([RESTARTED, RESUMED_LATE], {}, 0.05, "Of its 20.0 s"),
        ([reading((11, 12), (11, 20)), RESUMED_LATE], {"count": LINES}, 0.75, "Of its 20 lines"),
        ([WARMED, WARMED_LATE], {"count": NUMBERED}, 0, "It starts over."),
        ([reading((11, 9))], CARRIES_ON, 1, "It carried on."),
    ],
)
def test_the_figure(readings, more, share, evidence):
    found = decided(*readings, **more)[1]

    assert (found.share, found.evidence[: len(evidence)]) == (share, evidence)


def with_second_count(run, amount):
    return Reading(**vars(run) | {"counts": {**run.counts, "other": Amount(*amount)}})


def test_one_count_that_is_whole_again_does_not_speak_for_another():
    clean = [with_second_count(reading((0, 20)), (0, 20))] * 2
    facts = Experiment(
        counts={"count": LINES, "other": WRITES},
        clean=clean,
        trial=with_second_count(WARMED, (11, 20)),
        pairs=[
            (with_second_count(RESTARTED, (11, 12)), with_second_count(RESTARTED_LATE, (17, 4)))
        ],
    )
    alone = replace(facts, trial=facts.pairs[0][0], pairs=[])

    assert kept.decide(alone) is None
    assert "20.0 s of work" in kept.decide(replace(facts, pairs=facts.pairs * 2)).evidence


@pytest.mark.parametrize(
    ("count", "seconds", "is_kept"),
    [(WRITES, 8.5, False), (WRITES, 4, True), (NUMBERED, 8.5, True)],
)
def test_a_count_that_stays_raises_the_bar_for_one_that_falls(count, seconds, is_kept):
    early = with_second_count(computing((11, 12), (11, 12)), (11, 20))
    late = with_second_count(computing((17, seconds), (17, 4)), (17, 20))
    clean = [with_second_count(computing((0, 20), (0, 20)), (0, 20))] * 2
    facts = Experiment(
        counts={"count": count, "other": WRITES}, clean=clean, trial=early, pairs=[(early, late)]
    )

    assert bool(kept.decide(facts)) == is_kept


def test_a_count_by_the_clock_that_is_whole_in_only_one_pair_is_not_all_left():
    pairs = [(computing((9, 14), (9, n)), computing((14, 14), (14, n))) for n in (20, 15)]
    clean = [computing((0, 20), (0, 20))] * 2
    facts = Experiment(counts={"count": WRITES}, clean=clean, trial=pairs[0][0], pairs=pairs)

    assert kept.decide(facts).evidence.startswith("It starts over. Of its 20 writes")
    assert "writes" not in str(kept.decide(replace(facts, pairs=pairs[:1] * 2)))


def test_a_difference_counts_by_its_span_and_by_its_noise():
    assert Contrast(0.2, 0.5, 0.1).is_less
    assert not Contrast(0.2, 0.7, 0.1).is_less
    assert Contrast(0.1, 0.6, 0.1).is_same
    assert not Contrast(0.25, 0.6, 0.1).is_same


def test_only_the_less_steady_clock_loses_its_say():
    clean = [reading((0, 20)), reading((0, 30), elapsed=(0, 60))]

    assert [clock.is_of_effort for clock in witnesses(clean, 0)] == [True]


def test_the_noise_of_a_run_grows_with_its_length_and_has_a_floor():
    short, long, none = (witnesses([reading((0, n))] * 2, 0)[0] for n in (0.2, 20, 0))

    noises = [clock.far(clock.clean[:1]).noise for clock in (short, long, none)]

    assert noises == pytest.approx([0.56, 0.065, 0])


def test_effort_keeps_its_say_unless_elapsed_time_is_steady():
    clean = [reading((0, 20)), reading((0, 30), elapsed=(0, 24))]

    assert [clock.is_of_effort for clock in witnesses(clean, 0)] == [True, False]
