"""Each goal, what was measured for it, and whether that meets it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from loadtest.speed.launch import FASTAPI, GEMMD
from loadtest.speed.overload import FACTOR, PRIORITIES, Overload
from loadtest.speed.race import Race, Rest
from loadtest.table import duration, megabytes

IDLE_BYTES = 15e6
IDLE_CPU_SHARE = 1e-4
LEAST_GOODPUT = 0.9
# A generator that fell behind has not put the goal to the test.
LEAST_FACTOR = 0.95 * FACTOR
WITH_WEIGHTS = "after load"


@dataclass(frozen=True)
class Verdict:
    title: str
    goal: str
    measured: str
    met: bool


def spread(figures: Sequence[float], form: str = "{:.2f}x") -> str:
    """The median over rounds, and the range."""
    middle, low, high = map(form.format, (median(figures), min(figures), max(figures)))
    return f"{middle} ({low} to {high})"


def of_race(race: Race) -> Iterator[Verdict]:
    scenario, ours = race.scenario, race.sound(GEMMD)
    if not ours:
        return
    if (least := scenario.least_speed_up) and (ratios := race.speed_ups(GEMMD, FASTAPI)):
        yield Verdict(scenario.title, f"{least}x FastAPI", spread(ratios), median(ratios) >= least)
    if most := scenario.median_under:
        p50 = ours.typical.p50
        yield Verdict(scenario.title, f"p50 under {duration(most)}", duration(p50), p50 < most)
    if most := scenario.tail_under:
        tails = [run.p99 / run.p50 for run in ours.runs]
        yield Verdict(scenario.title, f"p99 under {most}x p50", spread(tails), median(tails) < most)


def of_rest(rest: Rest) -> Iterator[Verdict]:
    if rest.server.name != GEMMD:
        return
    title, size, share = f"Idle {rest.when}", rest.resident_bytes, rest.cpu_share
    if rest.when != WITH_WEIGHTS:
        yield Verdict(title, f"under {megabytes(IDLE_BYTES)}", megabytes(size), size < IDLE_BYTES)
    goal = f"CPU under {IDLE_CPU_SHARE:.2%}"
    yield Verdict(title, goal, f"{share:.3%}", share < IDLE_CPU_SHARE)


def of_overload(overload: Overload) -> Iterator[Verdict]:
    title, floods = f"Overload, {overload.product.title}", overload.floods
    requests, answers = sum(x.requests for x in floods), sum(len(x.answers) for x in floods)
    answered = overload.fault or f"{answers:,} to {requests:,} requests"
    yield Verdict(title, "one answer each", answered, not overload.fault)
    if overload.fault:
        return
    shares = [flood.goodput() / flood.peak for flood in floods]
    factor = median(flood.offered() / flood.peak for flood in floods)
    filled = all(flood.refused() for flood in floods)
    yield Verdict(
        title,
        f"over {LEAST_GOODPUT:.0%} of peak at {FACTOR}x",
        f"{spread(shares, '{:.0%}')} at {factor:.1f}x" + ("" if filled else ", queue not full"),
        median(shares) > LEAST_GOODPUT and factor >= LEAST_FACTOR and filled,
    )
    lowest = [flood.goodput(PRIORITIES[-1]) for flood in floods]
    yield Verdict(title, "priority 3 is served", spread(lowest, "{:,.0f}/s"), min(lowest) > 0)
