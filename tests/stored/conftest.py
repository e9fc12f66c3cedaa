import pytest

pytest.register_assert_rewrite("tests.stored.deployment", "tests.stored.samples")
