"""Whole workflows, as the command line runs them."""
