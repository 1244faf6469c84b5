"""The pytest plugin of `make pymanopt-tests`: our manifolds under Pymanopt's names."""

import numpy as np
import pymanopt.manifolds
import pytest

import manifoldkit as mk
from manifoldkit.adapters import to_pymanopt

OURS = {
    "Sphere": mk.RealHypersphere,
    "Stiefel": mk.Stiefel,
    "Grassmann": mk.Grassmann,
    "ComplexGrassmann": mk.ComplexGrassmann,
    "Oblique": mk.Oblique,
    "Euclidean": mk.Euclidean,
    "ComplexEuclidean": mk.ComplexEuclidean,
}


def constructor(kind):
    def construct(*sizes, k=1, **options):
        single = kind(*sizes, **options)
        return to_pymanopt(single if k == 1 else mk.Power(single, k))

    return construct


def pytest_configure():
    for name, kind in OURS.items():
        setattr(pymanopt.manifolds, name, constructor(kind))


def pytest_collection_modifyitems(config, items):
    # These classes have no counterpart here, so their tests would test Pymanopt alone.
    foreign = [item for item in items if "SphereSubspace" in item.nodeid]
    config.hook.pytest_deselected(items=foreign)
    items[:] = [item for item in items if item not in foreign]


@pytest.fixture(autouse=True)
def _seed():
    """Seed as Pymanopt's conftest does, without importing TensorFlow."""
    np.random.seed(42)  # noqa: NPY002
