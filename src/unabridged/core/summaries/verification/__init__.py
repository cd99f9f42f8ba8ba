"""Checking a model-written summary against the log, by rule."""

from unabridged.core.summaries.verification.evidence import Evidence, gather_evidence, ground_truth
from unabridged.core.summaries.verification.replies import rejection
from unabridged.core.summaries.verification.verdict import Fault, Verdict, verify, verify_handover

__all__ = [
    "Evidence",
    "Fault",
    "Verdict",
    "gather_evidence",
    "ground_truth",
    "rejection",
    "verify",
    "verify_handover",
]
