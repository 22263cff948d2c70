"""Targets that call compact networks whose literal layers are too large to write out."""

import numpy as np
import pytest

import widenet as wn
from widenet.problem.target import Target
from widenet.tracing.formula import trace


@pytest.fixture(autouse=True)
def no_literal_layers(monkeypatch):
    monkeypatch.setattr(wn.limits, "literal_weights", 10)


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_the_compact_form_encloses_the_network_on_and_off_its_grid(activation):
    grid = wn.towers(np.hypot, [(0, 1)] * 2, cells=8, activation=activation).network
    target = Target(lambda X: grid(1.5 - 2 * X[:, ::-1]), wn.Domain([(0, 1)] * 2), True)
    points = np.random.default_rng(0).integers(0, 65, (500, 2)) / 64
    low, high = np.moveaxis(trace(target).inclusion.at_points(points), -1, 0)
    assert (low <= target(points)).all() and (target(points) <= high).all()
    assert (high - low).max() < 1e-9


def test_a_large_table_is_proved_and_its_one_odd_entry_is_found():
    knots = np.linspace(0, 1, 20_001)
    line, odd = wn.interpolate([0, 1], [0, 1]), knots + (np.arange(len(knots)) == 12_345)
    for values, status in (knots, "proved"), (odd, "refuted"):
        result = wn.certify(line, lambda x, y=values: wn.interpolate(knots, y)(x), (0, 1), 1e-2)
        assert result.status == status


def test_a_table_of_one_of_the_inputs_is_followed():
    table = wn.towers(np.sin, (0, 1), cells=50, activation="relu")
    assert wn.approximate(lambda x, y: table(y) + x, [(0, 1)] * 2, 0.05).guarantee == "proved"


def test_a_network_too_large_to_follow_gives_a_measured_claim(monkeypatch):
    monkeypatch.setattr("widenet.tracing.networks._MOST_VALUES", 10)
    table = wn.towers(np.sin, (0, 1), cells=50, activation="relu")
    model = wn.approximate(lambda x, y: table(x) + y, [(0, 1)] * 2, 0.05)
    assert model.guarantee == "measured" and "too many to follow" in model.note
