"""The search over a whole closed geodesic."""

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Tree, filled, namespace, select, smaller, spread
from manifoldkit.linesearch.bracket import Sample, find_flat_point
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.rule import StepsizeRule

# All samples of a search are held at once, and refinement makes more of no use.
MOST_SAMPLES = 100_000


@attrs.frozen(eq=False)
class PeriodicGeodesicSearch(StepsizeRule):
    """Sample one period of the geodesic evenly, and go to the best sample.

    Attributes:
        samples: The number S of steps tried: sΘ/S for s = 1, …, S, with the period Θ.
        refine: Go on to the flat point beside the best sample, or before the first.
            False gives the search of Fiori (2011) exactly, which stalls once the best
            step is shorter than Θ/S.
    """

    samples: int = attrs.field(default=50, validator=validators.count(2, MOST_SAMPLES))
    refine: bool = True

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        xp = namespace(line.value)
        spacing = line.period / self.samples
        along = line.restricted()
        # The last sample is the start again, so it stands first and is not evaluated.
        counts = xp.arange(self.samples, dtype=spacing.dtype, device=spacing.device)
        counts = spread(counts, spacing[None, ...])
        values, slopes = along(counts[1:, ...] * spacing)
        values = xp.where(xp.isfinite(values), values, xp.inf)
        values = xp.concat([line.value[None, ...], values])
        # Of samples equal up to rounding, as on an even criterion, take the nearest.
        tied = values <= xp.min(values, axis=0) + line.noise
        best = xp.min(xp.where(tied, counts, xp.inf), axis=0)
        best = select(best < self.samples, best, filled(best, 0))
        if not self.refine:
            return best * spacing, None

        slopes = xp.concat([line.slope[None, ...], slopes])

        def sample(count: Array) -> Sample:
            chosen = counts == count % self.samples
            value = xp.sum(xp.where(chosen, values, 0.0), axis=0)
            slope = xp.sum(xp.where(chosen, slopes, 0.0), axis=0)
            return Sample(count * spacing, value, slope)

        at_start = best == 0
        t = find_flat_point(
            line,
            along,
            select(at_start, smaller(line.initial_step, spacing / 2), best * spacing),
            decrease=0.0,
            flatness=1e-3,
            max_trials=40,
            bracket=(sample(select(at_start, best, best - 1)), sample(best + 1)),
        )
        return t, None
