"""The text of ``config.explain()``."""

from __future__ import annotations

from collections.abc import Iterator

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.inspection import name_of
from forkless._datasets.route import Route, route_of
from forkless._execution.native import can_run
from forkless._loader.activity import Activity
from forkless._torch.base_classes import default_collate


def explain(config: PassConfig, activity: Activity) -> str:
    route = route_of(config)
    # The parts of a joined dataset often say the same.
    lines = list(dict.fromkeys(_work(config, route, activity)))
    lines += _memory(config, route, activity)
    lines += _pace(config, activity)
    lines += [f"Note: {note}." for note in activity.notes.by_subject.values()]
    return "\n".join(lines)


def _work(config: PassConfig, route: Route, activity: Activity) -> Iterator[str]:
    workers = config.num_workers
    native = f"Native, on {_count(workers or _native.cores(), 'thread')}:"
    in_parallel = workers and "copying" not in activity.notes.by_subject
    python = f"Python, on {_count(workers, 'thread') if in_parallel else 'the calling thread'}:"
    is_whole = can_run(config, route)
    if not route.parts:
        yield f"{python} all of {type(config.dataset).__name__}, because {route.obstacle}."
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
    if config.mix is not None:
        yield f"{native if is_whole else python} mixing each batch."
    if config.isolate:
        yield "What forkless decodes, it decodes in helper processes. Python code is not isolated."
    if in_parallel and not is_whole:
        yield "  What these threads draw from global random generators is not reproducible."
    if not is_whole and config.is_batched:
        is_default = config.collate_fn is default_collate
        yield f"{python} {'collation' if is_default else f'the collate_fn {name_of(config.collate_fn)}'}."


def _memory(config: PassConfig, route: Route, activity: Activity) -> Iterator[str]:
    budget, batch_bytes = config.budget, activity.resources.batch_bytes
    kind = "the default, shared by the process's loaders" if budget._is_default else "a hard limit"
    yield f"Memory: {_size(budget.limit_bytes)}, {kind}; at most {_size(budget.peak_bytes)} used so far."
    if route.parts:
        yield f"  The index takes {_size(sum(part.index.size_bytes() for part in route.parts))}."
    if cache := config.cache:
        yield f"  Up to {_size(cache._options['size'])} cache what forkless reads or decodes."
    ahead = config.prefetch_factor
    if can_run(config, route):
        yield f"  It reads {_count(ahead, 'batch')} ahead, or enough for its threads, if there is room."
        return
    yield "  What Python code allocates while it runs is not counted."
    if config.num_workers:
        size = "their measured size" if batch_bytes is None else _size(batch_bytes)
        most = _count(ahead * config.num_workers, "batch")
        yield f"  Up to {most} of {size} are made ahead, within half of the budget."


def _pace(config: PassConfig, activity: Activity) -> Iterator[str]:
    native, samples = activity.figures(config.budget), activity.samples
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
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}es" if noun.endswith("ch") else f"{count} {noun}s"


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"
