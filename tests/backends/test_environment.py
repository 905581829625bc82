import pytest

from tests.backends.conftest import on


@pytest.fixture
def tmp_path(outside_tmp):
    return outside_tmp


@pytest.mark.needs("zsh")
@on("bubblewrap", "landlock")
async def test_zsh_can_write_its_here_documents(place):
    result = await place.session().sh("zsh -fc 'cat <<END\nhello\nEND'")
    assert result.text.strip() == "hello"
