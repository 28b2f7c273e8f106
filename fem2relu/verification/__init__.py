"""Checking a network against the function that it stands for."""

from fem2relu.verification.report import Verification
from fem2relu.verification.sampled_checks import verify

__all__ = ["Verification", "verify"]
