"""What a loader says about itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from forkless import _choice, _native, _start
from forkless._budget import Budget
from forkless._inspection import name_of
from forkless._route import Route
from forkless._run import Runtime
from forkless._torch_base import default_collate

if TYPE_CHECKING:
    from forkless._loader import DataLoader


def figures(runtime: Runtime, budget: Budget) -> dict[str, Any]:
    now = runtime.monitor.stats(
        budget._native, runtime.engine, runtime.reader, astuple(runtime.python)
    )
    if past := runtime.closed_figures:
        stages = dict(past["stage_seconds"])
        for name, seconds in now["stage_seconds"]:
            stages[name] = stages.get(name, 0.0) + seconds
        now["stage_seconds"] = list(stages.items())
        if runtime.reader is None:
            now["limit"] = past["limit"]
    return now


def stats(runtime: Runtime, budget: Budget) -> dict[str, Any]:
    native, (limit, used, peak) = figures(runtime, budget), budget._native.usage()
    hits, misses = runtime.cache.counts() if runtime.cache else (0, 0)
    return {
        "samples": runtime.samples,
        "batches": runtime.batches,
        "errors": runtime.error_count + native["errors"],
        "wait_seconds": native["wait_seconds"],
        "consumer_seconds": native["consumer_seconds"],
        "limit": native["limit"] and native["limit"][0],
        "stage_seconds": dict(native["stage_seconds"]),
        "slowest": [
            {"index": index, "path": path, "seconds": seconds}
            for index, path, seconds in native["slowest"]
        ],
        "bytes_by_owner": {name: size for name, size in native["bytes_by_owner"] if size},
        "budget_bytes": limit,
        "used_bytes": used,
        "peak_bytes": peak,
        "cache_hits": runtime.cache_counts[0] + hits,
        "cache_misses": runtime.cache_counts[1] + misses,
    }


def explain(loader: DataLoader[Any]) -> str:
    route = _start.route_of(loader)
    lines = [*dict.fromkeys(_work(loader, route)), *_memory(loader, route), *_pace(loader)]
    return "\n".join(lines + [f"Note: {note}." for note in loader._runtime.notes.values()])


def _work(loader: DataLoader[Any], route: Route) -> Iterator[str]:
    workers = loader.num_workers
    native = f"Native, on {_count(workers or _native.cores(), 'thread')}:"
    in_parallel = workers and "copying" not in loader._runtime.notes
    python = f"Python, on {_count(workers, 'thread') if in_parallel else 'the calling thread'}:"
    is_whole = _choice.collates_natively(loader, route)
    if not route.parts:
        yield f"{python} all of {type(loader.dataset).__name__}, because {route.obstacle}."
        yield (
            "  To go faster, load with forkless.decode_image(path, transform) inside it, or use "
            "one of forkless's datasets, with a rule of forkless.frames for video."
        )
    for part in route.parts:
        chain, steps = part.chain, part.chain.tail.given_steps
        yield f"{native} {', '.join(['read', 'decode', *chain.native_names] + ['collate'] * is_whole)}."
        if steps:
            yield f"{python} {', '.join(map(name_of, steps))}."
            yield f"  Native work ends at {name_of(steps[0])}, because {chain.obstacle}."
            yield "  To go faster, crop and resize before it, so that Python sees fewer pixels."
        elif not chain.is_native:
            yield f"{python} making PIL images. End the transform with ToTensor to avoid that."
        if part.target_transform:
            yield f"{python} target_transform. Change the dataset's samples instead to avoid that."
    if vars(loader)["mix"] is not None:
        yield f"{native if is_whole else python} mixing each batch."
    if vars(loader)["isolate"]:
        yield "What forkless decodes, it decodes in helper processes. Python code is not isolated."
    if in_parallel and not is_whole:
        yield "  What these threads draw from global random generators is not reproducible."
    if not is_whole and loader.batch_sampler is not None:
        is_default = loader.collate_fn is default_collate
        yield f"{python} {'collation' if is_default else f'the collate_fn {name_of(loader.collate_fn)}'}."


def _memory(loader: DataLoader[Any], route: Route) -> Iterator[str]:
    budget, runtime = loader._settings.budget, loader._runtime
    kind = "the default, shared by the process's loaders" if budget._is_default else "a hard limit"
    yield f"Memory: {_size(budget.limit_bytes)}, {kind}; at most {_size(budget.peak_bytes)} used so far."
    if route.parts:
        yield f"  The index takes {_size(sum(part.index.size_bytes() for part in route.parts))}."
    if cache := loader._settings.cache:
        yield f"  Up to {_size(cache._options['size'])} cache what forkless reads or decodes."
    ahead = loader.prefetch_factor or 2
    if _choice.collates_natively(loader, route):
        yield f"  It reads {_count(ahead, 'batch')} ahead, or enough for its threads, if there is room."
        return
    yield "  What Python code allocates while it runs is not counted."
    if loader.num_workers:
        size = "their measured size" if runtime.batch_bytes is None else _size(runtime.batch_bytes)
        most = _count(ahead * loader.num_workers, "batch")
        yield f"  Up to {most} of {size} are made ahead, within half of the budget."


def _pace(loader: DataLoader[Any]) -> Iterator[str]:
    native, samples = figures(loader._runtime, loader._settings.budget), loader._runtime.samples
    if native["limit"] is None:
        return
    waited, total = native["wait_seconds"], native["wait_seconds"] + native["consumer_seconds"]
    yield f"Pace: the loop has waited for batches for {waited:.1f} of {total:.1f} s ({waited / total:.0%})."
    yield f"  The limit is {native['limit'][1]}."
    stages = [(name, 1e3 * seconds / samples) for name, seconds in native["stage_seconds"]]
    yield f"  A sample takes one thread {', '.join(f'{ms:.2f} ms for {name}' for name, ms in stages if ms >= 0.005)}."
    for index, path, seconds in native["slowest"][:1]:
        yield f"  The slowest, at {1e3 * seconds:.0f} ms, was {repr(path) if path else f'sample {index}'}."
    if owners := [f"{_size(size)} for {name}" for name, size in native["bytes_by_owner"] if size]:
        yield f"  Charged now: {', '.join(owners)}."


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"
