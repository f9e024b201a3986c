import pytest
from private_git import paired


@pytest.fixture
def pair(tmp_path):
    with paired(tmp_path) as pair:
        yield pair
