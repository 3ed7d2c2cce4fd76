"""Numba's settings, random numbers, packed matrices, and the arrays that kernels pass around."""
