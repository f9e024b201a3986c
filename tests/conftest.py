from hypothesis import HealthCheck, settings

# The same examples on every run, and no timing: a busy machine must not fail a test.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")
