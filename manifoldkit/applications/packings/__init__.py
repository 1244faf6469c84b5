"""Lines and points that are far apart."""

from manifoldkit.applications.packings.arrangements import pack_lines, pack_points
from manifoldkit.applications.packings.energies import Coherence, ThomsonEnergy

__all__ = ["Coherence", "ThomsonEnergy", "pack_lines", "pack_points"]
