import pytest


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    """Return a function that writes text or bytes to a temporary file and returns its path."""
    directory = tmp_path_factory.mktemp("files")

    def write(content, name="table.csv"):
        path = directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
