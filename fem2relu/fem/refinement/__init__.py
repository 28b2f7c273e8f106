"""Finer meshes that conform and keep their named parts: uniform, graded toward corners, or around marked cells."""

from fem2relu.fem.refinement.bisection import bisected
from fem2relu.fem.refinement.grading import graded
from fem2relu.fem.refinement.uniform import refined

__all__ = ["bisected", "graded", "refined"]
