"""Linear precoders for the multi-user MIMO downlink, from measured channels."""

from manifoldkit.precoding.design import Design, design_precoders
from manifoldkit.precoding.high_snr import (
    FilterQuotient,
    FilterTerms,
    filter_quotient,
    filter_terms,
)
from manifoldkit.precoding.links import user_rates
from manifoldkit.precoding.rate import WeightedSumRate

__all__ = [
    "Design",
    "FilterQuotient",
    "FilterTerms",
    "WeightedSumRate",
    "design_precoders",
    "filter_quotient",
    "filter_terms",
    "user_rates",
]
