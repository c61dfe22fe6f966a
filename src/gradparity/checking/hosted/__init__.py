"""Checks of code that is written in torch, JAX or TensorFlow."""
