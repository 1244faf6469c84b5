"""Recovery of low-rank matrices and sparse vectors, with a certificate."""

from manifoldkit.recovery.choices import HermitianOptions, RecoveryOptions
from manifoldkit.recovery.completion import complete_matrix
from manifoldkit.recovery.expanders import (
    ExpansionReport,
    RankExpander,
    expander_size,
    in_algebraic_region,
)
from manifoldkit.recovery.hermitian import recover_hermitian, recover_psd
from manifoldkit.recovery.l1 import minimize_l1
from manifoldkit.recovery.nuclear import minimize_nuclear_norm
from manifoldkit.recovery.results import (
    HermitianRecovery,
    LowRankRecovery,
    MatrixRecovery,
    Recovery,
    RecoveryHistory,
    VectorRecovery,
)
from manifoldkit.recovery.watch import RecoveryProgress

__all__ = [
    "ExpansionReport",
    "HermitianOptions",
    "HermitianRecovery",
    "LowRankRecovery",
    "MatrixRecovery",
    "RankExpander",
    "Recovery",
    "RecoveryHistory",
    "RecoveryOptions",
    "RecoveryProgress",
    "VectorRecovery",
    "complete_matrix",
    "expander_size",
    "in_algebraic_region",
    "minimize_l1",
    "minimize_nuclear_norm",
    "recover_hermitian",
    "recover_psd",
]
