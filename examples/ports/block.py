"""A layer norm and a dense layer in torch, and a port to JAX that keeps Flax's epsilon."""

import jax
import jax.numpy as jnp
import numpy as np
import torch.nn.functional as F


def loss_torch(params, X, y):
    h = F.layer_norm(X, X.shape[-1:])
    h = F.gelu(h @ params["W"] + params["b"])
    return F.mse_loss(h, y)


def loss_jax(params, X, y):
    centred = X - X.mean(axis=-1, keepdims=True)
    variance = jnp.mean(centred**2, axis=-1, keepdims=True)
    h = centred / jnp.sqrt(variance + 1e-6)
    h = jax.nn.gelu(h @ params["W"] + params["b"], approximate=False)
    return jnp.mean((h - y) ** 2)


rng = np.random.default_rng(0)
params = {"W": rng.normal(size=(8, 3)).astype("float32"), "b": np.zeros(3, "float32")}
X = rng.normal(size=(16, 8)).astype("float32")
y = rng.normal(size=(16, 3)).astype("float32")
