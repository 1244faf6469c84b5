import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import manifoldkit as mk


def welch_bound(d, n):
    return np.sqrt((n - d) / (d * (n - 1)))


def plain_coherence(x):
    return np.max(np.triu(abs(x.conj().T @ x), 1))


@pytest.mark.parametrize("kind", [mk.Oblique, mk.ComplexOblique])
@pytest.mark.parametrize(
    "criterion",
    [
        mk.ThomsonEnergy(),
        mk.ThomsonEnergy(2.5),
        mk.Coherence(),
        mk.Coherence(1),
        mk.Coherence([1, 3, 8], np.random.default_rng(0).random((3, 7, 7))),
    ],
)
def test_the_derivatives_are_right(criterion, kind):
    report = mk.check_criterion(criterion, kind(3, 7))
    assert report.ok, report


@pytest.mark.parametrize("kind", [mk.Oblique, mk.ComplexOblique])
@pytest.mark.parametrize(("n", "batch"), [(2, 1), (200, 1), (70, 20)])
def test_the_energy_is_the_sum_over_pairs_in_any_blocks(kind, n, batch):
    manifold = kind(4, n)
    x = manifold.random_point(0, (batch,))
    value, gradient, _ = mk.ThomsonEnergy(1.5).evaluate(x)
    distances = pdist(np.concatenate([x[-1].real, x[-1].imag]).T)
    gaps = x[-1][:, :, None] - x[-1][:, None, :]
    lengths = np.linalg.norm(gaps, axis=0) + np.eye(n)
    forces = -1.5 * np.sum(gaps / lengths**3.5, axis=2)
    assert_allclose(value[-1], np.sum(distances**-1.5))
    assert_allclose(manifold.project(x[-1], gradient[-1] - forces), 0, atol=1e-7)


@pytest.mark.parametrize(
    ("d", "n", "exponent", "energy"),
    [
        (3, 2, 1, 0.5),
        (3, 4, 1, 6 / np.sqrt(8 / 3)),
        (3, 6, 1, 12 / np.sqrt(2) + 3 / 2),
        (2, 7, 2, (7**3 - 7) / 24),
        (5, 6, 3, 15 / 2.4**1.5),
    ],
)
def test_charges_find_the_regular_figures(d, n, exponent, energy):
    result = mk.pack_points(d, n, exponent, starts=4)
    assert result.converged
    assert_allclose(result.value, energy, rtol=1e-12)


@pytest.mark.parametrize("n", [5, 11, 16, 22, 37, 46])
def test_a_slice_of_the_thomson_table(data, n):
    path = data / "packings/thomson_energies.csv"
    best = dict(np.loadtxt(path, delimiter=",", skiprows=1))[n]
    result = mk.pack_points(3, n)
    assert abs(np.sum(1 / pdist(result.x.T)) - best) < 1e-6
    assert abs(result.value - best) < 1e-6


def test_the_power_mean_rises_to_the_coherence():
    x = mk.ComplexOblique(3, 8).random_point(0)
    overlaps = abs(x.conj().T @ x)[np.triu_indices(8, 1)]
    values = mk.Coherence([1, 5, 1e7]).value(np.stack([x] * 3))
    means = [np.mean(overlaps**k) ** (1 / k) for k in (2, 10)]
    assert_allclose(values, [*means, overlaps.max()], rtol=1e-6)
    assert_allclose(mk.Coherence.exact(x), overlaps.max())


def test_the_frame_potential_falls_to_the_welch_bound():
    result = mk.minimize(mk.Coherence(1), mk.ComplexOblique(3, 8))
    assert_allclose(result.value, welch_bound(3, 8))


@pytest.mark.parametrize(
    ("d", "n", "real", "coherence"),
    [
        (3, 7, False, welch_bound(3, 7)),
        (2, 5, False, np.sqrt(0.5)),
        (2, 5, True, np.cos(np.pi / 5)),
        (3, 6, True, welch_bound(3, 6)),
        (3, 7, True, np.sqrt(1 / 3)),
        (3, 3, False, 0),
        (4, 2, True, 0),
    ],
)
def test_lines_find_the_proved_optima(d, n, real, coherence):
    result = mk.pack_lines(d, n, real, starts=8)
    assert result.converged
    assert np.iscomplexobj(result.x) != real
    assert_allclose(np.linalg.norm(result.x, axis=0), 1)
    assert_allclose(result.value, plain_coherence(result.x), atol=1e-14)
    assert_allclose(result.value, coherence, atol=1e-6)


@pytest.mark.parametrize(("d", "n"), [(2, 13), (3, 8), (3, 13), (4, 9), (5, 8)])
def test_a_slice_of_the_leaderboard(data, d, n):
    path = data / "packings/sloanes_leaderboard.csv"
    board = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2))
    best = {(d, n): best for d, n, best in board}[d, n]
    result = mk.pack_lines(d, n)
    assert result.converged
    assert abs(plain_coherence(result.x) - best) < 1e-5


def test_one_seed_gives_one_packing():
    first, second, third = (mk.pack_lines(2, 4, starts=2, rng=k).x for k in (1, 1, 2))
    assert_array_equal(first, second)
    assert not np.allclose(first, third)


def test_lines_take_the_solvers_options_in_every_stage():
    seen = []
    result = mk.pack_lines(3, 8, starts=4, callbacks=seen.append, history=True)
    assert sum(progress.iteration == 0 for progress in seen) > 5
    assert result.history is not None
    assert result.evaluations > result.iterations
    # Each solve's own clock is younger than the search's, which the rule must see.
    ages = []
    rule = mk.StopWhen(
        lambda progress: ages.append(progress.seconds) or len(ages) > 200
    )
    stopped = mk.pack_lines(3, 8, starts=4, stopping=rule)
    assert ages == sorted(ages)
    assert stopped.status is mk.Status.STOPPED
    assert_allclose(stopped.value, plain_coherence(stopped.x))


def test_bad_starts_spoil_no_others():
    x0 = mk.ComplexOblique(2, 4).random_point(0, (3,))
    x0[0, :, 0], x0[1] = 0, np.nan
    assert_allclose(mk.pack_lines(2, 4, x0=x0).value, welch_bound(2, 4), atol=1e-6)
    charges = mk.Oblique(3, 2).random_point(0, (2,))
    charges[0] = [[1, 1], [0, 0], [0, 0]]
    result = mk.pack_points(3, 2, starts=1, x0=charges)
    assert list(result.status) == [mk.Status.NOT_FINITE, mk.Status.CONVERGED]


@pytest.mark.parametrize("kept", [[1, 1, 0], [1, 1, 1]], ids=["flat", "real"])
def test_lines_leave_a_start_of_lower_rank_or_real_entries(kept):
    x0 = mk.Oblique(3, 7).random_point(0, (4,)) * np.array(kept)[:, None]
    assert_allclose(mk.pack_lines(3, 7, x0=x0).value, welch_bound(3, 7), atol=1e-6)


def test_single_precision_resolves_charges_that_are_very_close():
    angles = np.array([0, 1e-4, 2])
    x = np.array([np.cos(angles), np.sin(angles)], np.float32)
    value = mk.ThomsonEnergy().value(x)
    assert value.dtype == np.float32
    assert_allclose(value, np.sum(1 / pdist(x.T)), rtol=1e-5)


def test_single_precision_converges_in_single_precision():
    lines = mk.ComplexOblique(3, 5).random_point(0, (4,)).astype(np.complex64)
    result = mk.pack_lines(3, 5, x0=lines)
    assert result.converged
    assert result.x.dtype == np.complex64
    assert_allclose(result.value, mk.pack_lines(3, 5, starts=4).value, atol=3e-5)
    points = mk.Oblique(3, 12).random_point(0).astype(np.float32)
    result = mk.pack_points(3, 12, starts=4, x0=points)
    assert result.converged
    assert result.x.dtype == np.float32
    assert_allclose(result.value, mk.pack_points(3, 12, starts=4).value, rtol=1e-5)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_other_array_libraries_agree(library):
    xp = pytest.importorskip(library)
    x0 = xp.asarray(mk.ComplexOblique(2, 3).random_point(0, (2,)))
    lines = mk.pack_lines(2, 3, x0=x0)
    points = mk.minimize(mk.ThomsonEnergy(), mk.ComplexOblique(2, 3), x0)
    assert type(lines.x) is type(points.x) is type(x0)
    assert_allclose(float(lines.value), 0.5, atol=1e-6)
    assert_allclose(np.from_dlpack(points.value), np.sqrt(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.pack_points(3, 1), "n must be at least 2"),
        (lambda: mk.pack_points(1, 3), "d must be at least 2"),
        (lambda: mk.pack_points(3, 4, exponent=0), "exponent must be above 0"),
        (lambda: mk.pack_lines(2, 4.5), "n must be a whole number"),
        (lambda: mk.pack_lines(2, 4, starts=0), "starts must be at least 1"),
        (lambda: mk.pack_lines(2, 4, x0=np.zeros((2, 4))), "finite and not zero"),
        (lambda: mk.pack_lines(2, 4, x0=np.ones((4, 2))), "x0 has the shape"),
        (lambda: mk.Coherence(0.5), "power must be at least 1"),
        (lambda: mk.Coherence([2, np.nan]), "power must hold finite"),
        (lambda: mk.Coherence(2, np.ones(3)), "weights must be"),
        (lambda: mk.Coherence(2, -np.ones((3, 3))), "at least 0"),
        (lambda: mk.Coherence(2, np.eye(3)), "off the diagonal"),
        (
            lambda: mk.minimize(mk.Coherence(2, np.ones((3, 3))), mk.Oblique(2, 4)),
            "there are 4 lines",
        ),
        (lambda: mk.minimize(mk.Coherence(), mk.Oblique(2, 1)), "two columns"),
        (lambda: mk.minimize(mk.ThomsonEnergy(), mk.Oblique(1, 3)), "cannot move"),
        (lambda: mk.minimize(mk.ThomsonEnergy(), mk.RealHypersphere(3, 4)), "Oblique"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_steep_energy_nears_the_snub_cube_of_tammes_s_problem():
    result = mk.pack_points(3, 24, 1000, starts=8)
    assert result.converged
    nearest = np.max(result.x.T @ result.x - np.eye(24))
    assert 43.68 < np.degrees(np.arccos(nearest)) < 43.6908
