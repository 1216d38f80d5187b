"""What every test needs."""

import signal

import pytest

pytest.register_assert_rewrite("tests.harness")  # so that a wait that times out shows what it last saw

# A shell starts background jobs with SIGINT ignored, and commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
