"""Who reads the files of an archive: this process, or the workers of a Dask cluster. Both give the same."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from floodwall.sources.streams import is_pipe, name_of

if TYPE_CHECKING:
    from floodwall.support.cluster import Cluster


@dataclass(frozen=True)
class Readers:
    cluster: Cluster | None = None

    def answers[R](self, ask: Callable[[Path], R], paths: Sequence[Path]) -> Iterator[R]:
        """A small answer about each file, in order."""
        return self.cluster.map(ask, map(Path.resolve, paths)) if self.cluster else map(ask, paths)

    def streams[R](self, read: Callable[[Path, str], Iterable[R]], paths: Sequence[Path]) -> Iterator[Iterable[R]]:
        """What `read` gives for each file, in order. It also gets the name by which the user knows the file."""
        if not self.cluster:
            return (read(path, name_of(path)) for path in paths)
        return self.cluster.streams(partial(read, path.resolve(), name_of(path)) for path in paths)


HERE = Readers()


@contextmanager
def readers_of(paths: Sequence[Path], scheduler: str | None) -> Iterator[Readers]:
    """One file has none to be read beside it, and a pipe is on this machine alone."""
    if not scheduler or len(paths) < 2 or any(map(is_pipe, paths)):
        yield HERE
        return
    from floodwall.support.cluster import connected

    with connected(scheduler) as cluster:
        yield Readers(cluster)
