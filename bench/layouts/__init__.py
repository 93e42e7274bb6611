"""Compares tegula.layout with Triton 3.6.0, in answers and in speed. `python -m bench.layouts --help` says how."""
