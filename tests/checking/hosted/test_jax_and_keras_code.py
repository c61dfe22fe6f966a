"""What is particular to code in JAX, and in TensorFlow and Keras."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gradparity as gp
from tests.support.installed import require
from tests.support.processes import cli

require("jax", "tensorflow")
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

X = np.random.default_rng(0).standard_normal((4, 3)).astype("float32")


def test_a_fix_of_a_forward_rule_holds_in_forward_mode():
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    @sine.defjvp
    def sine_jvp(primals, tangents):
        (x,), (t,) = primals, tangents
        return sine(x), 1.001 * t * jnp.cos(x)

    assert gp.check(sine, None, jnp.asarray(X[0]), derivative="jvp", fix=False).verdict == "wrong"
    assert gp.check(sine, None, jnp.asarray(X[0]), fix=60).fix.changed[1].endswith("sine(x), t * jnp.cos(x)")
    assert not jax.config.jax_enable_x64
    assert not jax.config.jax_disable_jit


def test_a_rule_whose_forward_part_is_not_the_function():
    double = jax.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x + 0.01, None), lambda saved, g: (2 * g,))
    assert [cause.kind for cause in gp.check(double, None, jnp.asarray(X[0])).causes] == ["value"]


def test_a_random_key_is_passed_on():
    def noisy(x, key):
        return (x * jax.random.normal(key, x.shape)).sum()

    assert gp.check(noisy, None, jnp.ones(3), jax.random.key(0)).verdict == "correct"


@pytest.mark.parametrize("derivative", ["jvp", "hvp"])
@pytest.mark.parametrize(("tensor", "sin"), [(jnp.asarray, jnp.sin), (tf.constant, tf.sin)], ids=["jax", "tensorflow"])
def test_the_other_modes(tensor, sin, derivative):
    assert gp.check(lambda x: x * sin(x), None, tensor(X[0]), derivative=derivative).verdict == "correct"


def test_the_double_backward_of_a_custom_gradient():
    @tf.custom_gradient
    def sine(x):
        return tf.sin(x), lambda g: g * tf.stop_gradient(tf.cos(x))

    assert gp.check(sine, None, tf.constant(X[0])).verdict == "correct"
    assert gp.check(sine, None, tf.constant(X[0]), derivative="hvp", fix=False).verdict == "wrong"


def norm(x):
    squares = jnp.sum(x * x)
    return 3 * jnp.sqrt(squares)


def safe_root(x):
    root = jnp.sqrt(x)
    return jnp.where(x > 0, root, 0.0).sum()


def softplus(x):
    e = tf.exp(x)
    return tf.reduce_sum(tf.math.log(1 + e))


@pytest.mark.parametrize(
    ("function", "x", "origin", "quirk"),
    [
        (norm, jnp.zeros(2), "jnp.sqrt(squares)", "norm at 0"),
        (safe_root, jnp.array([-1.0, 4.0]), "jnp.sqrt(x)", "where around sqrt"),
        (softplus, tf.constant([1.0, 800.0]), "tf.exp(x)", "log(1 + exp(x)) far out"),
    ],
)
def test_the_origin_of_a_nan_is_named_with_its_quirk(function, x, origin, quirk):
    report = gp.check(function, None, x)
    assert not report.ok
    assert f"`{origin}` (test_jax_and_keras_code.py:" in report.summary
    assert f'"{quirk}"' in report.summary


def test_a_keras_model_runs_in_float64_and_ends_as_it_began():
    layers = [keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    model = keras.Sequential([keras.Input((3,)), *layers])
    before = [variable.numpy() for variable in model.variables]
    report = gp.check(model, None, tf.constant(X), training=True)
    assert report.verdict == "correct"
    assert "float64 twin" in report.notes[-1]
    for variable, array in zip(model.variables, before, strict=True):
        np.testing.assert_array_equal(variable.numpy(), array, strict=True)
    assert model(X).dtype == tf.float32
    assert keras.config.floatx() == "float32"
    assert not tf.config.functions_run_eagerly()


def test_a_stateful_layer_starts_afresh_for_each_call():
    assert gp.check(keras.layers.SimpleRNN(2, stateful=True), None, tf.constant(X[None])).verdict == "correct"


def test_a_weight_that_the_first_call_makes_is_not_passed_over():
    class Lazy(tf.Module):
        w = None

        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.ones((3, 2)))
            return x @ self.w

    with pytest.raises(gp.InputError, match="Call it once"):
        gp.check(Lazy(), None, tf.constant(X))


def test_rounding_inside_a_library_is_no_mistake():
    """The cast is out of the twin's reach, so short steps would find the function flat."""
    rounded = keras.layers.Lambda(keras.ops.cast, arguments={"dtype": "float16"}, autocast=False)
    rounded(tf.constant(X))
    assert gp.check(rounded, None, tf.constant(X)).verdict == "correct"


def test_the_command_takes_a_custom_op_and_not_its_parts(tmp_path):
    shutil.copy(Path(__file__).with_name("ops") / "jax_vjp.txt", tmp_path / "op.py")
    done = cli("check", tmp_path / "op.py", "--at", "{'W': jnp.eye(2), 'b': jnp.ones(2)}, jnp.ones((3, 2))")
    assert done.returncode == 0, done.stderr
    assert "the backward pass of `dense`" in done.stdout
