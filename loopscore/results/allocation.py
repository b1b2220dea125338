"""Which runs to make next, with stopEarly. It reads plain numbers, and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import copysign, sqrt

from loopscore.stats.contests import Contest, Slot
from loopscore.stats.intervals import z_score
from loopscore.stats.permutation import can_reach
from loopscore.stats.trials import Trial, is_in_reach, trials


def allocate(contests: Sequence[Contest]) -> dict[str, list[Slot]]:
    """By variant, the next runs of it and its baseline. One that is decided or hopeless has none."""
    return {
        contest.variant: _missing(contest, max(contest.rounds, 1)) or _next_round(contest, trial)
        for contest, trial in zip(contests, trials_of(contests), strict=True)
    }


def trials_of(contests: Sequence[Contest]) -> list[Trial]:
    family = [(each.sides, each.look.after(each.rounds)) for each in contests]
    return trials(family, contests[0].margin) if contests else []


def _missing(contest: Contest, rounds: int, *, wake: bool = False) -> list[Slot]:
    """The runs that both sides lack for so many whole rounds."""
    scores, resting = contest.scores, () if wake else contest.resting
    slots = []
    for task in scores.ours:
        ours = 0 if task in resting else rounds
        theirs = max(ours, contest.baseline_runs)
        slots += [(contest.variant, task, n) for n in range(1, ours + 1) if n not in scores.ours[task]]
        slots += [(contest.baseline, task, n) for n in range(1, theirs + 1) if n not in scores.theirs[task]]
    return [slot for slot in slots if slot not in contest.barred]


def _next_round(contest: Contest, trial: Trial) -> list[Slot]:
    following = min(contest.rounds + 1, contest.plan.run_count)
    slots = _missing(contest, following)
    if all(name != contest.variant for name, _, _ in slots):  # it is not selected, or has no round left
        slots = []
    if not trial.sides.sample:
        return slots
    if trial.outcome != "inconclusive":
        if contest.may_be_undone(trial.sample.difference, trial.rivals):
            return _missing(contest, contest.rounds, wake=True)
        return [] if _is_settled(contest, trial) else slots
    done = _share_done(contest, contest.rounds)
    if contest.resting and contest.lean * trial.sample.difference > 0:  # those tasks may hold more of it
        slots = slots or _missing(contest, following, wake=True)
        made = sum(map(len, contest.scores.ours.values()))
        done = made / (len(contest.scores.ours) * contest.plan.run_count)
    return slots if any(_hopes(contest, trial, done)) else []


def _is_settled(contest: Contest, trial: Trial) -> bool:
    """Whether a verdict on Overall leaves nothing for further rounds to find."""
    if not trial.is_firm or (trial.outcome == "noWorse" and _is_heading_for_better(contest, trial)):
        return False
    return trial.outcome == "worse" or not _may_break_a_rule(contest, trial.rivals)


def _share_done(contest: Contest, rounds: int) -> float:
    """Of the evidence. A baseline's extra runs bring some of it early."""
    last, stored = contest.plan.run_count, contest.baseline_runs
    return (1 / last + 1 / max(last, stored)) / (1 / rounds + 1 / max(rounds, stored))


def _hopes(contest: Contest, trial: Trial, done: float) -> Iterator[bool]:
    """Whether each kind of verdict could still come by the last round."""
    sample, plan = trial.sample, contest.plan
    level = plan.level(trial.rivals)
    sizes = [(plan.run_count, max(plan.run_count, contest.baseline_runs))] * len(trial.sides.tasks)
    yield can_reach(level, sizes) and is_in_reach(sample.z, level, done)
    if contest.margin and plan.late:  # rounds that 0.3 gave up on stay that way
        yield is_in_reach(sample.z_above(contest.margin), plan.level(trial.rivals / 2), done)
    yield _may_break_a_rule(contest, trial.rivals)


def _is_heading_for_better(contest: Contest, trial: Trial) -> bool:
    sample, needed = trial.sample, z_score(contest.plan.level(trial.rivals))
    return sample.difference > 0 and sample.z > needed * sqrt(_share_done(contest, contest.rounds))


def _may_break_a_rule(contest: Contest, rivals: int) -> bool:
    """Whether a required rule could yet be found worse, and none has been."""
    samples = [sides.sample for sides in contest.required if sides.sample]
    if not samples:
        return False
    drops = [(copysign(sample.z, -sample.difference), sample) for sample in samples]
    now = replace(contest.look, late=False).level(rivals * contest.rules)
    last = replace(contest.plan, late=False).level(rivals * contest.rules)
    if any(z > 0 and sample.guarded_p <= now for z, sample in drops):
        return False
    return any(is_in_reach(z, last, _share_done(contest, contest.rounds)) for z, _ in drops)
