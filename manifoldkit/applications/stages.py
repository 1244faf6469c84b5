"""Sharing a user's options between a rough solve and the one that refines it."""

from typing import Any

from manifoldkit.stopping import StoppingRule


def rough_options(options: dict[str, Any], stopping: StoppingRule) -> dict[str, Any]:
    """Return the rough solve's options, and remove the starts from `options`."""
    starts: dict[str, Any] = {
        key: options.pop(key) for key in ("x0", "starts", "rng") if key in options
    }
    return {**starts, "n_jobs": options.get("n_jobs"), "stopping": stopping}
