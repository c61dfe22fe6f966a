from gradparity.testing import TrainerContract


class TestAutograd(TrainerContract):
    backend = "autograd"
