from hypothesis import settings

# The same examples on every run. No deadline, because a first example may pay for compiling.
settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")
