"""Kernel values between rows, for dense, sparse and precomputed data, and a cache of them."""
