"""Functions as people write them. Each is listed with its box, and whether it takes a batch."""

import copy
import dataclasses
import functools
import math
import warnings
from math import exp, log, sin, sqrt

import numpy as np
from scipy import integrate, special, stats
from scipy.stats import norm

STYLES = {}
LINE, SQUARE = [(0.25, 2)], [(0.25, 2), (-1, 1)]
WEIGHTS, STANDARD = np.array([0.5, -0.25]), norm(0.5, scale=2)
TRAPEZOID = getattr(np, "trapezoid", None) or vars(np)["trapz"]


def batch(box=LINE):
    def add(f, name=None):
        STYLES[name or f.__name__] = f, box, True
        return f

    return add


def point(box=LINE):
    def add(f, name=None):
        STYLES[name or f.__name__] = f, box, False
        return f

    return add


@batch(SQUARE)
def converts_its_input(X):
    X = np.atleast_2d(np.asarray(X, dtype=float))
    x, y = np.array(X, dtype=np.float64, copy=True).T
    return np.ascontiguousarray(x) * np.asanyarray(y) + np.float64(x)


@batch(SQUARE)
def builds_an_array(x, y):
    return np.array([x * y, np.sin(x), np.ones(len(x))]).T


@batch(SQUARE)
def sums_a_list(x, y):
    return np.sum([x, y**2], axis=0) + np.max([x, y], axis=0) + np.exp([x, y])[1]


@batch()
def adds_into_zeros(x):
    total = np.zeros(len(x))
    for k in range(1, 4):
        total += np.sin(k * x) / k
    return total


@batch(SQUARE)
def multiplies_into_ones(X):
    product = 2 * np.ones(X.shape[0])
    for j, c in enumerate(np.array([1.0, 2.0])):
        product *= 1 + X[:, j] ** c
    return product


@batch(SQUARE)
def fills_columns(X):
    out = np.empty((X.shape[0], 2))
    out[:, 0] = X[:, 0] + X[:, 1]
    out[:, 1] = X[:, 0] * X[:, 1]
    return out


@batch()
def fills_by_masks(x):
    y = np.full(x.shape, np.nan)
    low = x < 1
    y[low] = x[low] ** 2
    y[~low] = 2 * x[~low] - 1
    return y


@batch()
def keeps_a_table_real(x):
    table = np.zeros((2, 2))
    table[0, 0], table[1, 1] = 2, 4
    y = np.zeros(len(x))
    y[:] = x * np.linalg.eigvalsh(table)[0]
    return y


@batch(SQUARE)
def loops_over_rows(X):
    out = np.zeros(len(X))
    for i, (x, y) in enumerate(X):
        if y > 0:
            out[i] = math.sin(x) + y
        else:
            out[i] = math.sin(x) - y * y
    return out


@batch()
def comprehension(x):
    return np.array([v * v if v < 1 else 2 * v - 1 for v in x])


@batch()
def from_an_iterator(x):
    return np.fromiter((math.exp(-v) for v in x), float) + np.array(list(map(math.cos, x)))


@batch()
def skips_an_empty_mask(x):
    y, high = x.copy(), x > 1
    if high.any():
        y[high] = np.sqrt(x[high])
    return y


@batch()
def three_masks(x):
    y = np.empty_like(x)
    for mask, g in [(x < 1, np.square), ((x >= 1) & (x < 1.5), lambda t: t), (x >= 1.5, np.abs)]:
        if np.any(mask):
            y[mask] = g(x[mask])
    return y


@batch()
def indexes_by_where(x):
    y, high = np.ones(len(x)), np.where(x > 1)
    assert (x[high] > 0).all() and not np.any(x[high] > 3)
    y[high] = x[high] ** 2
    return y


@batch(SQUARE)
def masks_rows(X):
    if len(X[X < -1]) > 0 or X[X[:, 0] < 0].size or np.where(X[:, 0] > 2)[0].size:
        raise ValueError
    X = np.array(X).reshape(-1, 2)
    out, up = np.zeros(X.shape), X[:, 1] > 0
    out[up, :] = X[up] * [1, 2]
    out[~up, 0] = X[~up].sum(axis=1) - X[~up][:, 1]
    X[:, 0] *= 2
    return out + X


@point([(-1, 1.75)])
def looks_up_a_table(x):
    heights, i = [1.0, 3.0, 2.0, 0.0], math.floor(x)
    return heights[i] + (x - i) * (heights[i + 1] - np.array(heights)[i])


@batch(SQUARE)
def spells_things_out(x, y):
    x, y = np.atleast_1d(x, copy.deepcopy(y))
    ratio = np.divide(y, x, out=np.zeros_like(x), where=x > 0)
    columns = np.c_[np.maximum.reduce([x, y]), np.add.outer(y, [1, 2]), divmod(x, 3)[1]]
    return np.sum(columns, axis=1, dtype=float) * np.polynomial.Polynomial([1, 2], [0, 4])(ratio)


@point(SQUARE)
def matrices(p):
    diagonal = np.diag(p + 2)
    return np.trace(np.linalg.inv(diagonal)) + np.ptp(p) + np.polyval([*p], 2.0) + round(p[1] / 4)


def huber(x, delta=1.0):
    if abs(x) <= delta:
        return 0.5 * x**2
    return delta * (abs(x) - 0.5 * delta)


batch()(np.vectorize(huber), "vectorized")
batch()(lambda x: np.vectorize(huber, otypes=[float])(x, delta=0.5) + x, "vectorized_inside")
batch(SQUARE)(np.vectorize(lambda x, y: math.hypot(x, y)), "vectorized_pair")
batch(SQUARE)(lambda X: np.apply_along_axis(lambda p: sin(p[0]) * p[1], 1, X), "along_an_axis")
point()(math.erf, "a_math_function")
point()(huber)


@point(SQUARE)
def math_module(x, y):
    return math.exp(-x) * math.cos(math.pi * y) + math.pow(x, 1.5) + math.atan2(y, x)


@point(SQUARE)
def imported_names(x, y):
    x, y = float(x), float(y)
    return sqrt(x) * exp(y) / x + log(x, 2) + math.fsum([x, y]) + math.prod([x, y])


@point(SQUARE)
def min_and_max(x, y):
    return max(x - 1, 0) + min(x, y, 0.5) + max(v * v for v in (x, y))


@point(SQUARE)
def and_or(x, y):
    if (x > 1 and y > 0) or not -2 < y < 2:
        return (x - 1) * y
    return 0.0


@point()
def ladder(x):
    if x < 0.5:
        rate = 0.5
    elif 0.5 <= x < 1.5:
        rate = x
    else:
        rate = 1.5
    return rate * x


@point(SQUARE)
def small_vectors(p):
    turn = np.array([[math.cos(p[1]), -math.sin(p[1])], [math.sin(p[1]), math.cos(p[1])]])
    weights = WEIGHTS.copy()
    weights[0] = p[0]
    return turn @ weights + WEIGHTS.dot(p)


@point(SQUARE)
def lists_and_items(p):
    x, y = p.tolist()
    return x * y + p[0].item()


@point()
def steps_an_equation(k):
    state = np.array([1.0, 0.0])
    for _ in range(5):
        state += 0.1 * np.array([state[1], -k * state[0]])
    return state[0]


@batch()
def checks_the_sign(x):
    if np.any(x < 0):
        raise ValueError(f"x must not be negative, but is {x.min()}")
    return np.sqrt(x)


@batch(SQUARE)
def checks_everything(X):
    X = np.asarray_chkfinite(X)
    if X.ndim != 2 or X.shape[1] != 2:
        raise ValueError("two columns")
    if not np.all(np.isfinite(X)) or np.isnan(X).any() or np.isinf(X).sum() > 0:
        raise ValueError("not finite")
    if X.min() < -1 or np.abs(X).max() > 2 or np.count_nonzero(X > 3):
        raise ValueError("out of range")
    assert ((X[:, 0] > 0) | (X[:, 1] > 0)).all() and np.all(np.inf > X)
    return X[:, 0] * X[:, 1]


def require(condition, message):
    if not condition:
        raise ValueError(message)


def fail(message):
    raise ValueError(message)


@batch()
def checks_in_helpers(x):
    require(np.all(x * x - x > -0.3), "below the parabola")
    require(all(v > 0 for v in x), "not positive")
    if (x * x - x < -0.26).any():
        fail("below it")
    return np.log(x)


@batch()
def warns_outside(x):
    if np.any(x > 2) or np.any(x < 0):
        warnings.warn("extrapolating", stacklevel=2)
        x = np.clip(x, 0, 2)
    return x**3


@point()
def nan_outside(x):
    assert 0 < x <= 2
    return math.nan if x * x - x < -0.3 else 1 / x


class Model:
    bounds = np.array([[0.25, 2], [-1, 1]])

    def _check(self, X):
        inside = np.ones(X.shape, dtype=bool)
        for j, (low, high) in enumerate(self.bounds):
            inside[:, j] = (X[:, j] >= low) & (X[:, j] <= high)
        if not inside.all():
            raise ValueError(f"rows {np.where(~inside)[0]} are outside")

    def __call__(self, X):
        self._check(X := np.asarray(X))
        return self.evaluate(X)

    @staticmethod
    def evaluate(X):
        return np.asarray(X).prod(axis=1)


class Scaled(Model):
    def __call__(self, X, *, scale=2.0):
        return scale * super().__call__(X)


batch(SQUARE)(Model(), "a_class")
batch(SQUARE)(functools.partial(Scaled().__call__, scale=3), "a_subclass")


@dataclasses.dataclass
class Pipe:
    radius: float

    def __post_init__(self):
        if self.radius <= 0:
            raise ValueError("no pipe")
        self.area = math.pi * math.pow(self.radius, 2)

    @property
    def side(self):
        return math.sqrt(self.area)


point()(lambda r: Pipe(r).area, "a_dataclass")
point()(lambda r: Pipe(r).side, "a_property")


def as_arrays(f):
    @functools.wraps(f)
    def wrapper(*args, **options):
        return f(*(np.asarray(x, float) for x in args), **options)

    return wrapper


@batch()
@as_arrays
@np.errstate(divide="ignore")
def decorated(x):
    return 1 / np.array(x)


@batch([(0.8, 1.2), (0.5, 1)])
def black_scholes(spot, years):
    d1 = (np.log(spot) + 0.07 * years) / (0.2 * np.sqrt(years))
    return spot * norm.cdf(d1) - np.exp(-0.05 * years) * stats.norm.cdf(d1 - 0.2 * np.sqrt(years))


batch(SQUARE)(lambda x, y: norm.pdf(y, loc=0.5, scale=x + 1) + norm.sf(y, 1, 2), "normal_density")
batch(SQUARE)(lambda x, y: STANDARD.cdf(x) + norm(y, 2).pdf(x) + norm(1).logpdf(y), "frozen")
batch([(-2, -0.25)])(np.cbrt, "cube_root")
batch([(-1, 1)])(
    lambda x: (
        special.eval_chebyt(3, x)
        + special.eval_legendre([0, 4], x[:, None]).sum(1)
        + special.eval_hermitenorm(3, x)
    ),
    "polynomials",
)
batch([(-2, 2)])(np.sinc, "sinc")
batch([(0, 3)])(lambda x: np.abs(x % 2 - 1), "triangle_wave")
batch([(1.25, 1.75)])(lambda x: x * np.floor(x) + x // 0.9, "floor")


@batch()
def integral(k):
    t = np.linspace(0, 1, 9)
    return TRAPEZOID(np.exp(-k[:, None] * t), t, axis=1)


@point()
def integral_to_a_limit(end):
    t = np.linspace(0, end, 7)
    return integrate.trapezoid(np.cos(t), t) + TRAPEZOID(t, dx=0.5)


@point(SQUARE)
def solves(x, y):
    return np.linalg.solve(np.array([[2 + x, y], [y, 3]]), [1.0, x])


@batch(SQUARE)
def solves_a_stack(x, y):
    A = np.zeros((len(x), 3, 3))
    A[:] = 4 * np.eye(3)
    A[:, 0, 1], A[:, 2, 0], A[:, 1, 2] = x, y, 1
    return np.linalg.solve(A, np.ones((len(x), 3, 1)))[:, 0, 0] + np.linalg.det(A) / 64
