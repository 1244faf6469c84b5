import numpy as np
import pytest

import manifoldkit as mk
from manifoldkit.arrays import scale

Sphere = mk.ComplexHypersphere


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize(
    "manifold",
    [
        mk.RealHypersphere(1),
        mk.RealHypersphere(3000),
        Sphere(3, 2, alpha=1e-6),
        mk.Grassmann(2, 2),
        mk.Product(Sphere(2), mk.PositiveDefinite(2)),
    ],
    ids=repr,
)
def test_extreme_manifolds_raise_no_false_alarm(manifold, dtype):
    report = mk.check_manifold(manifold, dtype=dtype)
    assert report.ok, report


def test_only_what_a_manifold_offers_is_checked():
    class Flat(mk.EmbeddedManifold):
        shape, is_complex = (2,), False

        def project(self, x, v):
            return v

        def retract(self, x, v):
            return x + v

    report = mk.check_manifold(Flat())
    assert report.ok
    assert not {"geodesic", "logarithm", "dimension"} & {
        f.name for f in report.findings
    }


def overwriting(self, x, y, v):
    v -= scale(self.inner(y, y, v), y)
    return v


def unconjugated(self, x, u, v):
    return np.sum(u * v, axis=-1).real


FAULTS = [
    ("inner", unconjugated, "conjugate"),
    ("inner", lambda self, x, u, v: np.vecdot(u, v), "real number"),
    ("inner", lambda self, x, u, v: np.vdot(u, v).real, "inner mixes batch"),
    ("project", lambda self, x, v: v - scale(np.sum(x * v, -1).real, x), "conjugate"),
    ("project", lambda self, x, v: v - scale(np.vecdot(x, v), x), "span 4 real"),
    ("project", lambda self, x, v: v - np.vdot(x, v).real * x, "project mixes batch"),
    ("retract", lambda self, x, v: x + v, "leaves the manifold"),
    (
        "retract",
        lambda self, x, v: Sphere.retract(self, x, 2 * v),
        "a factor or a sign",
    ),
    (
        "retract",
        lambda self, x, v: -Sphere.retract(self, x, v),
        "retract(x, 0) is not x",
    ),
    ("transport", lambda self, x, y, v: v, "tangent at y"),
    ("transport", overwriting, "transport"),
    ("convert_gradient", lambda self, x, g: 2 * self.project(x, g), "fit the metric"),
    ("convert_hessian", lambda self, x, g, h, v: self.project(x, h), "curvature term"),
    (
        "geodesic",
        lambda self, x, v, t: self.retraction_curve(x, v, t),
        "keep its speed",
    ),
    ("period", lambda self, x, v: np.pi / self.norm(x, v), "not back at its start"),
    ("log", lambda self, x, y: self.project(x, y), "does not undo exp"),
    ("distance", lambda self, x, y: self.norm(x, y - x), "length of a geodesic"),
    (
        "distance",
        lambda self, x, y: np.arccos(self.inner(x, x, y).clip(-1, 1)),
        "arccos",
    ),
    ("dimension", 3, "dimension is 3, but the tangents span 5"),
]


@pytest.mark.parametrize(("method", "body", "words"), FAULTS)
def test_each_faulty_operation_is_named(method, body, words):
    report = mk.check_manifold(type("Faulty", (Sphere,), {method: body})(3))
    assert not report.ok
    assert words in str(report)


def test_a_lost_precision_is_named():
    class Doubling(Sphere):
        def project(self, x, v):
            return super().project(x, v).astype(complex)

    assert mk.check_manifold(Doubling(3)).ok
    assert "precision" in mk.check_manifold(Doubling(3), dtype=np.float32).cause


def test_a_wrong_hessian_is_named_inside_a_power():
    class Unbent(mk.SpecialOrthogonal):
        def convert_hessian(self, x, gradient, product, v):
            return self.project(x, product)

    assert "curvature term" in mk.check_manifold(mk.Power(Unbent(3), 2)).cause
