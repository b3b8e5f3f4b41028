import pytest

from floodwall.support import parallel


@pytest.mark.parametrize("turn", [0, 60])
def test_reading_ahead_gives_every_item_that_came_before_an_error(turn, monkeypatch):
    def items():
        yield from (0, None, 2)
        raise EOFError

    monkeypatch.setattr(parallel, "TURN_SECONDS", turn)
    given = []
    with pytest.raises(EOFError):
        given.extend(parallel.read_ahead(items()))
    assert given == [0, None, 2]
