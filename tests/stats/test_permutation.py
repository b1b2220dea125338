from itertools import combinations, product
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from loopscore.stats import permutation
from loopscore.stats.permutation import p_value

seeded = settings(derandomize=True, deadline=None, max_examples=150)
few_values = st.lists(st.integers(-30, 30).map(lambda n: n / 10), min_size=1, max_size=3)
DRAWS = {
    "pass/fail": lambda random, shift: float(random.random() < 0.3 + shift / 4),
    "normal": lambda random, shift: random.gauss(shift / 2, 1),
    "heavy-tailed": lambda random, shift: random.lognormvariate(shift, 1.5),
}


def gap(ours, theirs, axis):
    return ours.mean(axis) - theirs.mean(axis)


def sample(random, kind, tasks, runs):
    shift = 4 / (tasks * runs) ** 0.5
    return [[[DRAWS[kind](random, s) for _ in range(runs)] for s in (shift, 0)] for _ in range(tasks)]


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("runs", [2, 4, 6])
def test_small_samples_have_scipys_exact_p_value(kind, runs):
    random = Random(runs)
    for _ in range(10):
        strata = sample(random, kind, 1, runs)
        assert p_value(strata) == pytest.approx(stats.permutation_test(strata[0], gap).pvalue)


@pytest.mark.parametrize(
    ("runs", "ours", "theirs"), [(20, 16, 6), (40, 30, 21), (500, 290, 250), (500, 500, 490)]
)
def test_pass_and_fail_on_one_task_is_fishers_exact_test(runs, ours, theirs):
    expected = stats.fisher_exact([[ours, runs - ours], [theirs, runs - theirs]]).pvalue
    strata = [[[1.0] * passed + [0.0] * (runs - passed) for passed in (ours, theirs)]]
    assert p_value(strata) == pytest.approx(expected)


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize(("tasks", "runs"), [(1, 30), (40, 1)])
def test_large_samples_are_close_to_scipys_resampling(kind, tasks, runs):
    random = Random(1)
    strata = next(s for s in iter(lambda: sample(random, kind, tasks, runs), 0) if 0.02 < p_value(s) < 0.1)
    sides = [[value for stratum in strata for value in stratum[side]] for side in (0, 1)]
    pairing = "samples" if runs == 1 else "independent"
    expected = stats.permutation_test(sides, gap, permutation_type=pairing, n_resamples=40_000, rng=1)
    assert p_value(strata) == pytest.approx(expected.pvalue, rel=0.12)


@seeded
@given(st.lists(st.tuples(few_values, few_values), min_size=1, max_size=3))
def test_several_tasks_of_unequal_size_match_counting_every_shuffle(strata):
    def gaps(ours, theirs):
        pool = ours + theirs
        return [
            sum(d) / len(ours) - (sum(pool) - sum(d)) / len(theirs) for d in combinations(pool, len(ours))
        ]

    shuffles = [sum(each) for each in product(*(gaps(*stratum) for stratum in strata))]
    observed = shuffles[0]
    sign = 1 if observed > -1e-9 else -1
    tail = fmean(sign * (each - observed) > -1e-9 for each in shuffles)
    assert p_value(strata) == pytest.approx(min(1, 2 * tail))


@pytest.mark.parametrize("kind", DRAWS)
def test_resampling_is_close_to_the_count_on_several_tasks(kind, monkeypatch):
    random = Random(2)
    for strata in (sample(random, kind, 2, 5) for _ in range(15)):
        monkeypatch.setattr(permutation, "_steps", lambda _: 0)
        exact = p_value(strata)
        monkeypatch.setattr(permutation, "_steps", lambda _: 10**9)
        assert p_value(strata) == pytest.approx(exact, rel=0.2 if exact > 0.1 else 0.07, abs=0.001)
        assert p_value(strata) == p_value([(ours[::-1], theirs) for ours, theirs in strata[::-1]])


def test_two_tight_clusters_get_the_p_value_that_counting_gives():
    random = Random(5)
    ours, theirs = ([1e5 * (n < dear) + random.randrange(6000) for n in range(9)] for dear in (1, 6))
    exact = 2 * fmean(sum(drawn) <= sum(ours) for drawn in combinations(ours + theirs, 9))
    assert 0.005 < exact < 0.1
    assert p_value([(ours, theirs)]) == pytest.approx(exact, rel=0.07)


def test_a_p_value_too_small_to_resample_is_never_understated(monkeypatch):
    strata = [([1.0] * 5 + [0.0], [0.0] * 5 + [1.0])] * 8
    exact = p_value(strata)
    monkeypatch.setattr(permutation, "_steps", lambda _: 10**9)
    assert exact <= p_value(strata) <= 30 * exact < 1e-6


@seeded
@given(st.integers(0, 10**6), st.sampled_from([0, 1e-9, 0.01, 1]), st.sampled_from([0, 1, 1e6]))
def test_extreme_samples_give_a_probability(seed, noise, outlier):
    random = Random(seed)

    def side(centre):
        size = random.choice([1, 2, 30, 90])
        return [centre + noise * random.random() + outlier * (random.random() < 0.03) for _ in range(size)]

    strata = [(side(random.choice([0, 1, 1])), side(0)) for _ in range(random.choice([1, 2, 9]))]
    assert 0 <= p_value(strata) <= 1


def test_a_clean_split_of_many_runs_is_certain():
    assert p_value([([1 + n / 1e3 for n in range(300)], [n / 1e3 for n in range(300)])]) < 1e-100
