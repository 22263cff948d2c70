"""The core's factorisations, against numpy."""

import numpy as np
import pytest

import widenet as wn
from tests.oracles.reference import differences
from widenet.core.extension import native
from widenet.solvers.least_squares import LeastSquares
from widenet.solvers.rows import DerivativeRows, some_axes
from widenet.solvers.weights import FitWeights, HiddenLayer, as_stack, flatten, unflatten


def table(rows, width, outputs, seed=0):
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.normal(size=(rows, 12)), np.ones(rows)])
    scales, hidden = rng.uniform(0.5, 2, (rows, 1)), rng.normal(size=(width, 13)) / 2
    features = scales * np.column_stack([np.ones(rows), np.tanh(points @ hidden.T)])
    return points, rng.normal(size=(rows, outputs)), scales, hidden, features


@pytest.mark.parametrize(
    ("rows", "width", "outputs"),
    [(1, 0, 1), (5, 30, 1), (256, 31, 1), (257, 32, 40), (5000, 63, 2), (700, 500, 3)],
)
def test_the_qr_solves_ridge_regression(rows, width, outputs):
    points, targets, scales, hidden, features = table(rows, width, outputs)
    ridge = np.linspace(0.1, 1, width + 1)
    solutions = []
    for threads in 1, 3:
        wn.set_num_threads(threads)
        qr = native.StreamingQR(width + 1, outputs)
        qr.add_features(points, targets, scales, hidden, "tanh")
        qr.add_diagonal(ridge)
        solutions.append(qr.solve(width + 1))
    assert np.array_equal(*solutions)
    A = np.vstack([features, np.diag(ridge)])
    B = np.vstack([scales * targets, np.zeros((width + 1, outputs))])
    for size in width + 1, width // 2 + 1:
        expected = np.linalg.lstsq(A[:, :size], B, rcond=None)[0]
        np.testing.assert_allclose(qr.solve(size), expected, atol=1e-10)
    R = qr.matrix()[: width + 1, : width + 1]
    np.testing.assert_allclose(qr.inverse() @ R, np.eye(width + 1), atol=1e-10)


def test_the_solve_keeps_digits_that_normal_equations_lose():
    x = np.linspace(-1, 1, 400)[:, None]
    hidden = np.column_stack([np.full(40, 2.0), np.linspace(-3, 3, 40)])
    qr = native.StreamingQR(41, 1)
    qr.add_features(np.hstack([x, x**0]), np.sin(3 * x), x**0, hidden, "tanh")
    qr.add_diagonal(np.full(41, 1e-14))
    v = qr.solve(41)
    assert np.abs(np.tanh(x * 2 + hidden[:, 1]) @ v[1:] + v[0] - np.sin(3 * x)).max() < 1e-12


def tanh_features(points, tangents, hidden):
    """Return the constant and the neurons, differentiated along the tangents on the last rows."""
    features = np.column_stack([np.ones(len(points)), np.tanh(points @ hidden.T)])
    last = features[len(points) - len(tangents) :]
    last[:] = (1 - last**2) * np.column_stack([tangents[:, -1], tangents @ hidden.T])
    return features


@pytest.mark.parametrize(
    ("widths", "outputs", "derivatives"),
    [([1], 1, 0), ([7], 3, 0), ([33], 1, 1), ([9], 2, 300), ([5, 3], 2, 0), ([4, 2, 3], 1, 261)],
)
def test_gauss_newton_matches_the_projected_jacobian(widths, outputs, derivatives):
    points, residuals, scales, _, _ = table(600, 1, outputs)
    rng = np.random.default_rng(1)
    layers = [rng.normal(size=(h, k + 1)) / 2 for h, k in zip(widths, [12, *widths], strict=False)]
    readout, flat = rng.normal(size=(widths[-1], outputs)), flatten(layers)
    places = rng.permutation(np.flatnonzero(rng.random(flat.size) < 0.7))
    tangents = rng.normal(size=(derivatives, 13)) * (np.arange(13) < 12) / 3

    def features(flat):
        (*inner, last), x, t = unflatten(flat.ravel(), layers), points, tangents
        for weights in inner:
            x = np.column_stack([np.tanh(x @ weights.T), np.ones(600)])
            t = (1 - x[600 - derivatives :] ** 2) * np.column_stack([t @ weights.T, t[:, -1]])
        return scales * tanh_features(x, t, last)

    stack = as_stack([HiddenLayer("tanh", weights, None) for weights in layers])
    values, rates = native.forward(points, stack, tangents)
    values[600 - derivatives :] = rates
    np.testing.assert_allclose(scales * np.roll(values, 1, axis=1), features(flat), atol=1e-13)
    J = differences(lambda flat: (features(flat)[:, 1:] @ readout).ravel(), flat[None])
    descent = native.descent(points, residuals, scales, stack, readout, tangents)
    np.testing.assert_allclose(descent, J.T @ (scales * residuals).ravel(), atol=1e-6)

    Q, J = np.kron(np.linalg.qr(features(flat))[0], np.eye(outputs)), J[:, places]
    for ridge, projected in (None, J), (0, J - Q @ (Q.T @ J)):
        arguments = points, scales, stack, readout, places, ridge, tangents
        system = native.GaussNewton(*arguments)
        system.merge(native.GaussNewton(*arguments))
        assert system.factor(np.ones(len(places)))
        matrix = 2 * projected.T @ projected + np.eye(len(places))
        np.testing.assert_allclose(system.diagonal() + 1, matrix.diagonal(), rtol=1e-5)
        expected = np.linalg.solve(matrix, descent[places])
        np.testing.assert_allclose(system.solve(descent[places]), expected, atol=1e-5)
        corner = system.corner(3)
        schur = np.linalg.inv(np.linalg.inv(matrix)[-3:, -3:])
        np.testing.assert_allclose(corner.T @ corner, schur, rtol=1e-4, atol=1e-4)
        assert not system.factor(np.full(len(places), -1e9))


def test_each_output_has_its_own_weights_on_values_and_derivatives():
    points, targets, _, hidden, _ = table(300, 20, 2)
    rng = np.random.default_rng(2)
    strictness, jacobians = 10 ** -rng.uniform(0, 2, (300, 2)), rng.normal(size=(300, 2, 12))
    extra = DerivativeRows.along_axes(jacobians, 2.0, [[0.1], [0.7]], some_axes(300, 12, 3))
    assert np.bincount(extra.at).tolist() == [3] * 300
    fit = LeastSquares(FitWeights("tanh", hidden, hidden != 0, np.zeros((21, 2))), rng)
    fit.set_rows(points[:, :-1], targets, np.ones(300), 0, 0, strictness, extra)
    tangents = np.column_stack([extra.tangents, np.zeros(900)])
    A = tanh_features(np.vstack([points, points[extra.at]]), tangents, hidden)
    for output, on_derivatives in enumerate([0.1, 0.7]):
        scales = np.append(strictness[:, output], np.full(900, on_derivatives * 2**0.5))
        b = np.append(targets[:, output], jacobians[extra.at, output, extra.tangents.argmax(1)])
        expected = np.linalg.lstsq(scales[:, None] * A, scales * b, rcond=None)[0]
        np.testing.assert_allclose(fit.weights.readout[:, output], expected, atol=1e-10)
        slips = on_derivatives * (b - A @ expected)[300:]
        np.testing.assert_allclose(fit.derivative_residuals[:, output], slips, atol=1e-10)


def test_gradients_determine_a_network_that_the_values_alone_do_not():
    rng = np.random.default_rng(3)
    hidden = rng.normal(size=(4, 7)) / 2
    teacher = FitWeights("tanh", hidden, hidden != 0, rng.normal(size=(5, 1)))
    points, fresh = rng.uniform(-1, 1, (2, 15, 6))
    extra = DerivativeRows.along_axes(teacher.gradients(points), 1.0, 1.0, np.ones((15, 6), bool))
    fit = LeastSquares(FitWeights.empty("tanh", 6, 1), rng)
    fit.set_rows(points, teacher(points), np.ones(15), 1e-12, derivatives=extra)
    candidates = np.vstack([hidden + rng.normal(size=(4, 7)) / 20, rng.normal(size=(9, 7))])
    fit.grow(candidates, candidates != 0, 6)
    for _ in range(40):
        fit.refine()
    fit.prune(6, 1e-12)
    assert fit.weights.width == 4
    np.testing.assert_allclose(fit.weights(fresh), teacher(fresh), atol=1e-6)
