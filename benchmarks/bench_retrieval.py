"""Retrieval

Pymanopt gets the same start and gradient tolerance, and is lent our own evaluation and
preconditioner, so only the optimisers differ. Our times include the checks and the set-up.
"""

from functools import partial

import numpy as np
from pymanopt import manifolds
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors, NeighborhoodComponentsAnalysis

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from benchmarks.peers import CG, Peer, against_pymanopt
from manifoldkit.estimators import RetrievalProjection


class Retrieval(Peer):
    """Takes the criterion's own blocked evaluation, start and preconditioner."""

    def __init__(self, criterion, sphere, preconditioned):
        self.criterion, self.dtype = criterion, criterion.samples.dtype
        start = criterion.start(sphere, False)
        self.start = np.ascontiguousarray(start).view(float)
        self.manifold = manifolds.Sphere(*self.start.shape)
        self.calls = 0
        if preconditioned:
            self.precondition = self.whiten

    def prepare(self, x):
        value, slope, self.shared = self.criterion.evaluate(x.view(self.dtype))
        self.slope = slope.view(float)
        return value

    def gradient(self, x):
        return self.slope

    def whiten(self, x, v):
        if self.calls % self.criterion.preconditioner_lifetime == 0:
            shared = self.at(x).shared
            self.inverse = self.criterion.preconditioner(x.view(self.dtype), shared)
        self.calls += 1
        image = self.inverse @ v.view(self.dtype)
        return self.manifold.projection(x, image.view(float))


def precision(gallery, labels, queries, truth, k=10):
    gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    nearest = np.argsort(-(queries @ gallery.conj().T).real, axis=1)[:, :k]
    return np.mean(labels[nearest] == truth[:, None])


def retrieval(job, samples, labels, dimension):
    train, test, known, truth = train_test_split(
        samples, labels, test_size=0.5, random_state=0, stratify=labels
    )
    seconds, ours = best_time(lambda: mk.learn_projection(train, known, dimension))
    kind = mk.ComplexHypersphere if np.iscomplexobj(train) else mk.RealHypersphere
    sphere = kind(train.shape[1], dimension)

    def run(optimizer, preconditioned=True):
        peer = Retrieval(
            mk.RetrievalLoss(train, known, rescale=True), sphere, preconditioned
        )
        return [peer.solve(optimizer, peer.start, 1e-5 / 0.05)]

    axes = np.linalg.svd(train - ours.mean, full_matrices=False)[2][:dimension].conj().T
    learnt = precision(ours.transform(train), known, ours.transform(test), truth)
    plain = precision(
        (train - ours.mean) @ axes, known, (test - ours.mean) @ axes, truth
    )
    note = f"held-out precision at 10: {learnt:.3f}, and PCA's {plain:.3f}"
    unaided = best_time(lambda: run(CG, False))[0] / seconds
    note += f"; {unaided:.1f}x if the peer is not lent our preconditioner"
    value = ours.result.value
    return against_pymanopt(job, seconds, value, run, [CG], slack=1e-4, note=note)


def estimator(samples, labels, dimension=8):
    train, test, known, truth = train_test_split(
        samples, labels, test_size=0.5, random_state=0, stratify=labels
    )
    times, precisions = [], []
    for model in (
        RetrievalProjection(dimension),
        NeighborhoodComponentsAnalysis(dimension),
    ):
        times.append(best_time(partial(model.fit, train, known))[0])
        index = NearestNeighbors(n_neighbors=10).fit(model.transform(train))
        nearest = index.kneighbors(model.transform(test))[1]
        precisions.append(np.mean(known[nearest] == truth[:, None]))
    note = "held-out precision at 10: {:.3f} against {:.3f}".format(*precisions)
    job = f"`RetrievalProjection`: digits, 64 → {dimension}"
    return Row(job, times[0], "scikit-learn's NCA", times[1], 2, note)


def rows():
    digits = load_digits(return_X_y=True)
    for dimension in (4, 16):
        yield retrieval(f"Retrieval: digits, 64 → {dimension}", *digits, dimension)
    spectra = np.fft.rfft2(digits[0].reshape(-1, 8, 8)).reshape(-1, 40)
    yield retrieval("Retrieval: their complex spectra, 40 → 4", spectra, digits[1], 4)
    yield estimator(*digits)
