"""Benchmarks: controllers x scenarios x seeds, on identical vehicles."""
