"""Code that is written in torch, JAX or TensorFlow, as functions of NumPy arrays that leave no mark."""
