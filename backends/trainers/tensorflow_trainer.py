"""The TensorFlow lesson, as it stands."""

from gradparity.backends.frameworks.tensorflow_adapter import TensorFlowAdapter
from gradparity.backends.networks.tensorflow_network import TensorFlowNetwork
from gradparity.backends.tensorflow_backend import TensorFlowLesson
from gradparity.backends.trainers.base_trainer import BaseTrainer


class TensorFlowTrainer(BaseTrainer):
    name = "tensorflow"
    lesson_type = TensorFlowLesson
    network_type = TensorFlowNetwork
    adapter_type = TensorFlowAdapter
    modes = TensorFlowAdapter.modes
