"""The runner whose steps and shards are Prefect tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.context import TaskRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from recrawl.errors import TransientError
from recrawl.flows import audience
from recrawl.runner import Runner, threads
from recrawl.storage.faults import reaching
from recrawl.store.home import Home

P = ParamSpec("P")
T = TypeVar("T")

RETRY_SECONDS = [2.0, 10.0, 30.0]


@task(cache_policy=NO_CACHE, persist_result=False, retries=0)
def _task(work: Callable[[], object]) -> object:
    """Run a call whose arguments are already bound. Given them separately, Prefect would copy and search each."""
    return work()


def _boxed(work: Callable[[], T]) -> list[T]:
    """Wrap the result in a list. Prefect mistakes a result with a `keys` attribute, such as a Part, for a mapping."""
    return [work()]


def _is_transient(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, TransientError):
        audience.announce(warnings=[f"{task.name}: {error}; trying again"])
    return isinstance(error, TransientError)


def _without_parents_arguments() -> AbstractContextManager[object]:
    """Hide the calling task's arguments. Prefect would send them to the worker, and the lock cannot be pickled."""
    parent = TaskRunContext.get()
    return parent.model_copy(update={"parameters": {}}) if parent else nullcontext()


class TaskRunner(Runner):
    """Shards and logs go to threads or, by `compute.dask`, on a cluster. All else runs here, where the lock is held."""

    def __init__(self, home: Home, cleanup: ExitStack) -> None:
        super().__init__(home.settings.compute)
        self._root, self._cluster = home.root, None
        if self.compute.dask:
            from recrawl.flows.cluster import Cluster  # an extra

            self._cluster, self.has_workers = Cluster(home), True
            cleanup.callback(self._cluster.close)

    def stage(self, name: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A step of the flow itself. It commits whole or not at all, so it is safe to try again."""
        retrying = _task.with_options(
            name=name, retries=len(RETRY_SECONDS), retry_delay_seconds=RETRY_SECONDS, retry_condition_fn=_is_transient
        )

        def attempt() -> T:
            with audience.working(name) as self.tell, reaching(self._root):
                return work(*args, **kwargs)

        return cast(T, retrying(attempt))

    def step(self, name: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        self.tell(name)
        return cast(T, _task.with_options(name=name)(partial(work, *args, **kwargs)))

    @contextmanager
    def _doing(self, name: str, works: Sequence[Callable[[], T]]) -> Iterator[Iterator[T]]:
        named = _task.with_options(name=name)
        parameters = [{"work": partial(_boxed, work)} for work in works]
        submitted = self._cluster.submitted if self._cluster else self._on_threads
        with _without_parents_arguments(), submitted(named, parameters) as futures:
            # Dask keeps a result, and works it out again if its worker dies, for as long as its future is held.
            yield (futures.pop(0).result()[0] for _ in works)

    @contextmanager
    def _on_threads(self, named: Task[..., Any], parameters: Sequence[dict[str, Any]]) -> Iterator[list[Any]]:
        with ThreadPoolTaskRunner[Any](threads(self.compute)) as workers:
            yield [workers.submit(named, each) for each in parameters]

    def drop_caches(self) -> None:
        """Free the workers' caches. While the home is unlocked, a takedown may run and a cluster may shrink."""
        if self._cluster:
            self._cluster.drop_caches()
