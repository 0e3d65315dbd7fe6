"""The three steps that a cluster takes over."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from streamclust.engine.parallel.crew import crew_for
from streamclust.engine.parallel.ranges import snapshot_in_ranges
from streamclust.engine.parallel.rounds import sweep_in_rounds
from streamclust.engine.parallel.start import state_from_sample
from streamclust.engine.parallel.ticket import Login, try_login
from streamclust.engine.passes import Sweeper
from streamclust.options import Options


@contextmanager
def parallel_sweeper(dsn: str, options: Options) -> Iterator[Sweeper]:
    login = Login(dsn)
    with crew_for(options) as crew:
        crew.check(try_login, login)
        yield Sweeper(
            partial(snapshot_in_ranges, crew, login),
            state_from_sample,
            partial(sweep_in_rounds, crew, login),
        )
