"""The JAX lesson, as it stands."""

from gradparity.backends.frameworks.jax_adapter import JaxAdapter
from gradparity.backends.jax_backend import JaxLesson
from gradparity.backends.networks.jax_network import JaxNetwork
from gradparity.backends.trainers.base_trainer import BaseTrainer


class JaxTrainer(BaseTrainer):
    name = "jax"
    lesson_type = JaxLesson
    network_type = JaxNetwork
    adapter_type = JaxAdapter
    modes = JaxAdapter.modes
