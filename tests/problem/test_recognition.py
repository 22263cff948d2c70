"""Old runs that are rounded, in another order, or wrong."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import widenet as wn

X, DOMAIN = np.random.default_rng(7).random((60, 2)), {"p": (0, 1), "T": (0, 1)}


def f(p, T, a=2):
    return np.sin(5 * p) * np.exp(T) + a * T


class Passed(Exception):
    pass


def check(samples, f=f, **options):
    """Run a build up to its first batch."""

    def stops(p, T):
        if len(p) > 1:
            raise Passed
        return f(p, T)

    with pytest.raises(Passed):
        wn.approximate(stops, DOMAIN, samples=samples, prove=False, **(options or {"tol": 0.01}))


def holding(X, y, path=None):
    (samples := wn.Samples(path)).add(X, y)
    return samples


@pytest.mark.parametrize("options", [{"tol": 1e-3}, {"tol": 0.05}, {"rtol": 1e-3}])
@pytest.mark.parametrize("form", [".5g", ".4f"])
def test_printed_runs_pass_but_not_for_another_function(form, options):
    printed = np.vectorize(lambda x: float(format(x, form)))
    for rows in np.split(X, 3):
        check(samples := holding(printed(rows), printed(f(*rows.T))), **options)
        with pytest.raises(ValueError, match=r"another function.*rounding"):
            check(samples, lambda p, T: f(p, T, 2.02), tol=1e-3)
    with pytest.raises(ValueError, match="rounding is too coarse"):
        check(samples, tol=1e-7)


@pytest.mark.parametrize("durable", [False, True])
def test_a_wrong_addition_is_named_and_can_be_taken_back(durable, tmp_path):
    samples = wn.Samples(tmp_path / "s" if durable else None)
    wn.towers(f, DOMAIN, cells=2, activation="relu", samples=samples)
    samples.add(X[:5], f(*X[:5].T))
    good = samples.X
    samples.add(X[5:], 1000 * f(*X[5:].T), X[5:])
    with pytest.raises(ValueError, match=rf"remove\(range\({len(good)}, {len(good) + 55}\)\)"):
        check(samples)
    with pytest.raises(ValueError, match="row 0 came from a call"):
        samples.remove(slice(None))
    with pytest.raises(IndexError, match="places among"):
        samples.remove(len(samples))
    samples.remove(range(len(good), len(good) + 55))
    for same in samples, pickle.loads(pickle.dumps(samples)):
        assert np.array_equal(same.X, good) and same.jacobian is None
        check(same)
    samples.add(X[5:], f(*X[5:].T))
    assert np.array_equal(samples.y, f(*samples.X.T)) and len(samples) == len(good) + 55


@pytest.mark.parametrize(
    ("mistake", "max_calls", "most"), [(1, 200, 3), (0.05, None, 6000), (0.05, 80, 20)]
)
def test_one_wrong_row_is_named(mistake, max_calls, most):
    samples, sizes = holding(X, f(*X.T) + mistake * (np.arange(60) == 17)), []

    def counted(p, T):
        return sizes.append(len(p)) or f(p, T)

    with pytest.raises(ValueError, match=re.escape("samples.remove(17)")):
        wn.approximate(counted, DOMAIN, 0.01, samples=samples, max_calls=max_calls, prove=False)
    assert sum(sizes) <= most


def test_a_new_store_takes_the_order_of_the_domain(tmp_path):
    frame, path = pd.DataFrame(X[:, ::-1], columns=["T", "p"]), tmp_path / "s"
    (samples := wn.Samples(path)).add(frame[:30], f(*X[:30].T), frame[:30].to_numpy())
    other, before = wn.Samples(path), path.read_bytes()
    with pytest.raises(ValueError, match="another function"):
        check(samples, lambda p, T: f(T, p))
    assert path.read_bytes() == before
    wn.towers(f, DOMAIN, cells=2, activation="relu", samples=samples)
    other.add(frame, f(*X.T), frame.to_numpy())
    for same in samples, other, wn.Samples(path):
        assert np.array_equal(same.y, f(*same.X.T)) and np.array_equal(same.X[:30], X[:30])
        assert np.array_equal(same.jacobian[np.r_[:30, -30:0]], X)
