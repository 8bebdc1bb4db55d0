import fault_injection


def test_a_sweep_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path):
    strikes = []
    # Only the unbroken sweep fills the compilation cache, so the others end much sooner. Workers
    # would double the time, and test_resuming.py kills those.
    short = {"epochs": 20, "reach": 0.4, "flags": ["--workers=0"]}
    fault_injection.run(tmp_path, kills=2, seed=0, say=strikes.append, **short)
    assert len(strikes) == 2
