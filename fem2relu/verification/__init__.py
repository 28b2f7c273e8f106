"""Checking a network against the function that it stands for."""

from fem2relu.verification.checks import verify
from fem2relu.verification.report import Verification

__all__ = ["Verification", "verify"]
