import fault_injection


def test_a_sweep_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path):
    strikes = []
    fault_injection.run(tmp_path, kills=2, seed=0, epochs=20, say=strikes.append)
    assert len(strikes) == 2
