"""Choosing where a job runs."""

from collections.abc import Callable

from specks.jobs.pool import Pool


def cluster_or(local: Callable[[], Pool], scheduler: str | None) -> Pool:
    """The cluster at `scheduler`, or without one the pool that `local` makes."""
    if scheduler is None:
        return local()
    from specks.jobs.cluster import Cluster  # Dask is an extra

    return Cluster(scheduler)
