"""The TensorFlow lesson, as it stands."""

from gradparity.backends.frameworks.tensorflow_adapter import TensorFlowAdapter
from gradparity.backends.tensorflow_backend import TensorFlowLesson
from gradparity.backends.trainers.base_trainer import BaseTrainer


class TensorFlowTrainer(BaseTrainer):
    name = "tensorflow"
    lesson_type = TensorFlowLesson
    adapter_type = TensorFlowAdapter
    modes = TensorFlowAdapter.modes
