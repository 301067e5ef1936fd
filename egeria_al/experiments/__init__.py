"""Experiments with a simulated expert, and those of the DREP and LVFd papers. The functions named here are public."""

from egeria_al.experiments.api import compare_pruners, simulate, study_sizes

__all__ = ["compare_pruners", "simulate", "study_sizes"]
