"""Linear precoders for the multi-user MIMO downlink, from measured channels."""

from manifoldkit.precoding.design import Design, design_precoders

__all__ = ["Design", "design_precoders"]
