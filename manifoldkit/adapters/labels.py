"""Names for solvers that tell them apart by the settings in which they differ."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import attrs
from pymanopt.optimizers.optimizer import Optimizer

from manifoldkit._support import validators
from manifoldkit.linesearch import Wolfe
from manifoldkit.solver.solving import Solver

Entrant: TypeAlias = Solver | Optimizer
Solvers: TypeAlias = Entrant | Iterable[Entrant] | Mapping[Any, Entrant]

# What an optimiser or its searcher keeps of its last run, or derives from a setting.
_NOT_SETTINGS = {"_log", "line_searcher", "_beta_update", "_oldalpha", "_oldf0"}


def labelled(solvers: Solvers) -> dict[str, Entrant]:
    """Return the solvers by the names that they were given, or else by default ones."""
    members = solvers.values() if isinstance(solvers, Mapping) else solvers
    listed = list(members) if isinstance(members, Iterable) else [members]
    if not listed:
        raise ValueError("solvers is empty")
    for solver in listed:
        if not isinstance(solver, Optimizer):
            validators.check_part("a solver that is not Pymanopt's", solver, Solver)
    names = map(str, solvers) if isinstance(solvers, Mapping) else _labels(listed)
    named: dict[str, Entrant] = {}
    for position, (name, solver) in enumerate(zip(names, listed, strict=True), 1):
        while name in named:
            name = f"{name} ({position})"
        named[name] = solver
    return named


def _labels(solvers: list[Any]) -> list[str]:
    methods: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    for i, solver in enumerate(solvers):
        if isinstance(solver, Optimizer):
            methods[f"Pymanopt {type(solver).__name__}"][i] = solver
        elif solver.stepper is None:
            methods["manifoldkit default"][i] = solver
        else:
            part = getattr(solver.stepper, "direction", solver.stepper)
            methods[f"manifoldkit {type(part).__name__}"][i] = solver
    labels = {}
    for method, group in methods.items():
        for i, words in _differences(group).items():
            # An unusual step rule is named even if no other solver shares the direction.
            rule = getattr(getattr(group[i], "stepper", None), "stepsize", Wolfe())
            unusual = [type(rule).__name__] * (type(rule) is not Wolfe)
            labels[i] = ", ".join([method, *words, *{*unusual} - {*words}])
    return [labels[i] for i in range(len(solvers))]


def _differences(parts: dict[int, Any], name: str = "") -> dict[int, list[str]]:
    """Return, for each part, the words that set it apart from the others."""
    settings = {i: _settings(part) for i, part in parts.items()}
    if not any(found is not None for found in settings.values()):
        texts = {i: getattr(part, "__name__", part) for i, part in parts.items()}
        differ = len(set(map(str, texts.values()))) > 1
        return {i: [f"{name}={text}"] * differ for i, text in texts.items()}
    kinds = {type(part) for part in parts.values()}
    words = {i: [type(p).__name__] * (len(kinds) > 1) for i, p in parts.items()}
    for kind in kinds:
        alike = {i: settings[i] or {} for i in parts if type(parts[i]) is kind}
        for field in next(iter(alike.values())):
            values = {i: found.get(field) for i, found in alike.items()}
            # It follows from the other settings, unless it alone tells two parts apart.
            if field == "finish" and len({(*words[i],) for i in alike}) == len(alike):
                continue
            for i, more in _differences(values, field.lstrip("_")).items():
                words[i] += more
    return words


def _settings(part: Any) -> dict[str, Any] | None:
    """Return a part's settings by name, or None for a plain value."""
    if attrs.has(type(part)):
        return attrs.asdict(part, recurse=False)
    if isinstance(part, Optimizer) or hasattr(part, "search"):
        return {k: v for k, v in vars(part).items() if k not in _NOT_SETTINGS}
    return None
