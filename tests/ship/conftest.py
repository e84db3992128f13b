"""The fixture that the parts share."""

import pytest

pytest.register_assert_rewrite("cases", "user")


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    from user import User

    return User(tmp_path_factory.mktemp("user"))
