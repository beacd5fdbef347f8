"""Benchmarks, by the layer that they measure. The Makefile runs each one."""
