"""Which frames of a video make a clip.

Frame ``k`` is the ``k``-th that decoding the video from its start would show. In place of these
rules a dataset takes any function ``(frame_count, fps, rng) -> indices``.

>>> Window(16, step=4, random=True)
Window(count=16, step=4, random=True, fps=None, clips=1)
"""

from forkless._transforms.frame_rules import Clips, Indices, Segments, Window

__all__ = ["Clips", "Indices", "Segments", "Window"]
