"""The statistical model, against finite differences, refits and known functions."""

import numpy as np
import pytest
import threadpoolctl

from widenet.solvers.covariance import Kernel
from widenet.solvers.kriging import krige
from widenet.solvers.likelihood import negative_log_likelihood
from widenet.solvers.process import Link, Process

SHAPES = {"offset": 1, "scales": 3, "rough": 2, "warps": 3, "bends": 3, "ridges": (2, 3)}
SHAPES |= {"effects": 3, "decays": 3, "trend": 1, "noise": 1}
TERMS = np.array([[[0, 2], [1, 1]], [[2, 3], [0, 0]]])


def random_kernel(rng):
    return Kernel({name: rng.normal(-0.5, 0.3, shape) for name, shape in SHAPES.items()}, 6, TERMS)


def error_of(f, n, d, **options):
    """Return the RMS error on fresh points, in standard deviations of each output."""
    rng = np.random.default_rng(0)
    X, fresh = rng.random((n, d)), rng.random((500, d))
    truth = f(fresh).reshape(500, -1)
    model = krige(X, f(X).reshape(n, -1), **options)
    return np.sqrt(np.square(model.mean(fresh) - truth).mean(axis=0)) / truth.std(axis=0)


@pytest.mark.parametrize("name", SHAPES)
def test_the_gradient_matches_central_differences(name):
    rng = np.random.default_rng(0)
    kernel, X, y = random_kernel(rng), rng.uniform(-1, 1, (20, 3)), rng.normal(size=(20, 2))
    step = 1e-5 * rng.normal(size=SHAPES[name])
    up, down = (
        negative_log_likelihood(Kernel(kernel.blocks | {name: block}, 6, TERMS), X, y)[0].mean()
        for block in (kernel.blocks[name] + step, kernel.blocks[name] - step)
    )
    gradient = negative_log_likelihood(kernel, X, y)[1][name]
    assert np.vdot(gradient, step) == pytest.approx((up - down) / 2, rel=1e-5)


@pytest.mark.parametrize("is_log", [False, True])
def test_leave_one_out_residuals_match_refits(is_log):
    rng = np.random.default_rng(1)
    kernel, X, y = random_kernel(rng), rng.uniform(-1, 1, (12, 3)), -1 - rng.random((12, 1))
    link = Link.fitted(y, np.arange(1), is_log=is_log)
    refits = [
        Process(kernel, link, np.delete(X, i, 0), np.delete(y, i, 0)).mean(X[[i]])[0]
        for i in range(12)
    ]
    np.testing.assert_allclose(Process(kernel, link, X, y).residuals, y - refits, atol=1e-10)


@pytest.mark.parametrize(
    ("f", "n", "d", "most"),
    [
        (lambda X: np.square(X - 0.5).sum(1) - 2.5, 150, 30, 1e-3),
        (lambda X: np.cos(X @ np.linspace(1, 2, 6)), 60, 6, 0.02),
        (lambda X: np.exp(-8 * np.square(X - 0.4).sum(1)), 40, 4, 1e-3),
        (lambda X: np.log(X[:, 0] + 0.01) * (X[:, 1] - 0.5), 40, 2, 0.02),
        (lambda X: np.square(X[:, 1:] - X[:, :-1] ** 2).sum(1), 120, 6, 1e-9),
    ],
    ids=["bowl", "ridge", "logarithm of the output", "logarithm of an input", "polynomial"],
)
def test_structure_is_found(f, n, d, most):
    assert error_of(f, n, d) < most


def test_many_outputs_of_any_size_and_constant_ones():
    def f(X):
        return np.sin(X[:, :1] * np.linspace(1, 3, 24) + X[:, 1:]) * np.logspace(-120, 120, 24)

    assert error_of(f, 40, 2).max() < 1e-3
    X = np.random.default_rng(0).random((20, 2))
    mean, deviations = krige(X, np.column_stack([0 * X[:, 0] + 7, X[:, 0] * 1e300])).predict(X / 2)
    assert (mean[:, 0] == 7).all()
    assert not deviations[:, 0].any()
    np.testing.assert_allclose(mean[:, 1] / 1e300, X[:, 0] / 2, atol=1e-4)


def test_noise_is_learned_from_repeated_rows():
    rng = np.random.default_rng(2)
    X = np.repeat(rng.random((50, 2)), 3, axis=0)
    truth = np.sin(4 * X[:, :1]) + X[:, 1:]
    model = krige(X, truth + rng.normal(0, 0.1, truth.shape), is_noisy=True)
    assert model.noise[0] == pytest.approx(0.1, rel=0.2)
    assert np.std(model.mean(X) - truth) < 0.04
    assert np.std(model.residuals / model.deviations) == pytest.approx(1, rel=0.2)


def test_bits_do_not_depend_on_blas_threads_and_the_limit_ends():
    X = np.random.default_rng(3).random((130, 2))
    means = []
    for count in 1, 2:
        with threadpoolctl.threadpool_limits(count, "blas"):
            before = threadpoolctl.threadpool_info()
            means.append(krige(X, np.sin(5 * X[:, :1] * X[:, 1:])).mean(X / 2))
            assert threadpoolctl.threadpool_info()[: len(before)] == before
    assert (means[0] == means[1]).all()
