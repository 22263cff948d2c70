import dataclasses

import numpy as np

import widenet as wn
from widenet.problem.target import Target
from widenet.tracing.formula import Guard, trace
from widenet.verify.proof import prove


def test_a_proof_needs_its_guards():
    domain, net = wn.Domain((0, 1)), wn.interpolate([0, 1], [0, 1])
    for condition, status in [
        (lambda x: x >= 0, "proved"),
        (lambda x: x * x - x > -0.26, "proved"),
        (lambda x: abs(x - 0.3123) > 1e-9, "undecided"),
    ]:
        guard = Guard(trace(Target(condition, domain, True)), "raises")
        formula = dataclasses.replace(trace(Target(lambda x: x, domain, True)), guards=(guard,))
        found = prove(net, formula, domain, np.ones(1), np.zeros((1, 1)))
        print(found)
        assert found.status == status
