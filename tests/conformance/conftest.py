import pytest

from qgt.registry import installed


@pytest.fixture(autouse=True)
def _own_registry_and_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    installed.cache_clear()
    yield
    installed.cache_clear()


@pytest.fixture
def command(capfd):
    """Call a command's `main`, check its exit status, and return what it printed."""

    def call(main, *arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        output = capfd.readouterr()
        assert stop.value.code == status, output
        return output

    return call
