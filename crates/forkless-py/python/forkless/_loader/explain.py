"""The text of ``config.explain()``."""

from __future__ import annotations

from collections.abc import Iterator

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.inspection import name_of
from forkless._datasets.route import Route, route_of
from forkless._execution.executor import NoRoom, Place, Unfit
from forkless._execution.native import can_run
from forkless._execution.placement import GIL_IS_THE_LIMIT, Assessment
from forkless._execution.pool.admission import budget_for
from forkless._execution.resources import Resources
from forkless._execution.users_code import collate_fn_of, objects_of
from forkless._loader.activity import Activity
from forkless._torch.base_classes import default_collate
from forkless._transforms.calls import libraries


def explain(config: PassConfig, activity: Activity) -> str:
    route, resources = route_of(config), activity.resources
    place, unfit, reached = _place(config, route, resources)
    # The parts of a joined dataset often say the same.
    lines = list(dict.fromkeys(_work(config, route, place, reached)))
    if not route.parts and (steps := sorted(resources.unlowered_steps)):
        lines.append(f"  These had no native form for what they were given: {', '.join(steps)}.")
    if config.num_workers and place != "native":
        lines += _reasons(config, place, unfit, resources)
    lines += _memory(config, route, place, resources)
    lines += _pace(config, activity)
    lines += [f"Note: {note}." for note in activity.notes.by_subject.values()]
    if advice := _best_change(config, route, place, unfit, resources):
        lines.append(f"What would help most: {advice}.")
    return "\n".join(lines)


def _place(
    config: PassConfig, route: Route, resources: Resources
) -> tuple[Place, dict[Place, Unfit], set[str]]:
    """Where the next pass would run, why it could not run elsewhere, and the libraries that it reaches."""
    if can_run(config, route):
        return "native", {}, set()
    if not config.num_workers:
        return "calling thread", {}, set()
    objects = objects_of(config, route, collate_fn_of(config, route))
    assessment = Assessment(config, objects, resources)
    # Only a pass finds out what fits in the budget.
    for place, why in resources.latest_unfit.items():
        if isinstance(why, NoRoom) and config.workers == "auto":
            assessment.unfit.setdefault(place, why)
    return assessment.best_place(), assessment.unfit, assessment.findings.libraries


def _work(config: PassConfig, route: Route, place: Place, reached: set[str]) -> Iterator[str]:
    workers = config.num_workers
    native = f"Native, on {_count(workers or _native.cores(), 'thread')}:"
    python = {
        "threads": f"Python, on {_count(workers, 'thread')}:",
        "processes": f"Python, in {_count(workers, 'worker process')}:",
    }.get(place, "Python, on the calling thread:")
    is_whole = place == "native"
    if not route.parts:
        yield f"{python} all of {type(config.dataset).__name__}, because {route.obstacle}."
        if route.stand_in is not None:
            yield "  Its rows are read natively, and an image is decoded only as far as it is used."
        yield from _lowered_calls(reached)
    for part in route.parts:
        chain, steps = part.chain, part.chain.tail.given_steps
        yield f"{native} {', '.join(['read', 'decode', *chain.native_names] + ['collate'] * is_whole)}."
        if steps:
            yield f"{python} {', '.join(map(name_of, steps))}."
            yield f"  Native work ends at {name_of(steps[0])}, because {chain.obstacle}."
        elif not chain.is_native:
            yield f"{python} making PIL images. End the transform with ToTensor to avoid that."
        if part.target_transform:
            yield f"{python} target_transform. Change the dataset's samples instead to avoid that."
    if config.mix is not None:
        yield f"{native if is_whole else python} mixing each batch."
    if config.isolate:
        yield "What forkless decodes, it decodes in helper processes."
    if not is_whole and config.is_batched:
        is_default = config.collate_fn is default_collate
        yield f"{python} {'collation' if is_default else f'the collate_fn {name_of(config.collate_fn)}'}."


def _lowered_calls(reached: set[str]) -> Iterator[str]:
    if reached & {"torchvision", "timm"}:
        reached = reached | {"PIL"}
    untested = {name: one for name, one in libraries.untested().items() if name in reached}
    if lowered := [name for name in libraries.TESTED if name in reached - untested.keys()]:
        yield f"  Its calls of {', '.join(lowered)} run natively, where they have a native form."
    for name, version in untested.items():
        tested = " and ".join(f"{start}x" for start in libraries.TESTED[name])
        why = f"that is at {version}, and only {tested} has been tested"
        yield f"  Its calls of {name} do not run natively, because {why}."


def _reasons(
    config: PassConfig, place: Place, unfit: dict[Place, Unfit], resources: Resources
) -> Iterator[str]:
    if config.share_dataset or config.workers != "auto":
        yield f"Workers: {place}, as you have asked."
    elif place == "threads":
        yield "Workers: threads, as all the code that they can reach is known to be safe on them."
    else:
        why = unfit.get("threads", GIL_IS_THE_LIMIT)
        yield f"Workers: {place}. Threads are not used, because {why.reason}."
        if place == "calling thread" and unfit["processes"] is not why:
            yield f"  Processes are not used, because {unfit['processes'].reason}."


def _memory(config: PassConfig, route: Route, place: Place, resources: Resources) -> Iterator[str]:
    budget = config.budget
    kind = "the default, shared by the process's loaders" if budget._is_default else "a hard limit"
    yield f"Memory: {_size(budget.limit_bytes)}, {kind}; at most {_size(budget.peak_bytes)} used so far."
    if route.parts:
        yield f"  The index takes {_size(sum(part.index.size_bytes() for part in route.parts))}."
    if config.cache:
        yield f"  Up to {_size(config.cache._options['size'])} cache what forkless reads or decodes."
    ahead = _count(config.prefetch_factor, "batch")
    if place == "native":
        yield f"  It reads {ahead} ahead, or enough for its threads, if there is room."
    elif not config.num_workers:
        yield "  With no workers, what Python code allocates is not counted."
    elif (size := _worker_bytes(place, resources)) is None:
        yield "  What a worker takes is measured in the first pass."
    else:
        running = f"{resources.python.threads} of {config.num_workers} have run"
        yield f"  A worker takes {_size(size)}, and {running}, each up to {ahead} ahead."


def _worker_bytes(place: Place, resources: Resources) -> int | None:
    costs = resources.costs.get(place)
    if costs is None or costs.worker_bytes is None:
        return None
    return costs.with_batch(resources.batch_bytes or 0, is_in_trainer=place != "processes")


def _best_change(
    config: PassConfig, route: Route, place: Place, unfit: dict[Place, Unfit], resources: Resources
) -> str | None:
    if place == "native":
        return None
    if not config.num_workers:
        return "set num_workers, so that your Python runs while the model trains"
    if place == "calling thread":
        return unfit["processes"].advice or unfit["threads"].advice
    size = _worker_bytes(place, resources)
    is_short = size and resources.python.refusals and resources.python.threads < config.num_workers
    if size and is_short:
        budget = budget_for(config, place, bool(route.parts), size, resources)
        return f'memory_budget="{budget // 2**20 + 1}MiB", which has room for all {config.num_workers} workers'
    if place == "processes" and (why := unfit.get("threads")) and why.advice:
        return f"{why.advice}. Threads start at once and take less memory"
    if any(part.chain.tail.steps for part in route.parts):
        return "crop and resize before the first step in Python, so that it sees fewer pixels"
    if not route.parts and resources.unlowered_steps:
        return (
            "crop and resize before the steps without a native form, so that they see fewer pixels"
        )
    if not route.parts and route.stand_in is not None:
        return "give forkless.Table the dataset and a transform, so that no Python has to run"
    if not route.parts:
        return (
            "use one of forkless's datasets. Or, where its calls do not run natively, load with "
            "forkless.decode_image(path, transform) or forkless.decode_video inside the dataset"
        )
    return None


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
    return f"{count} {noun}es" if noun.endswith(("ch", "s")) else f"{count} {noun}s"


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"
