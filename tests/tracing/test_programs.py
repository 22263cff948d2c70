from tests.oracles.programs import compare


def test_random_programs_are_traced_rightly_or_refused():
    counts = [compare(seed) for seed in range(50)]
    assert sum(bool(count) for count in counts) >= 25
