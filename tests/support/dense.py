"""Writes and reads files of flow and depth, from their formats' descriptions."""

from pathlib import Path

import cv2
import numpy as np


def write_flo(path, flow):
    """`flow` is [H, W, 2]."""
    header = np.float32(202021.25).tobytes() + np.int32(flow.shape[1::-1]).tobytes()
    Path(path).write_bytes(header + flow.astype("<f4").tobytes())
    return path


def write_kitti(path, flow, valid):
    channels = np.dstack([valid, flow[..., 1] * 64 + 32768, flow[..., 0] * 64 + 32768])
    cv2.imwrite(str(path), channels.round().astype(np.uint16))
    return path


def read_kitti(path):
    blue, green, red = (
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.float32).transpose(2, 0, 1)
    )
    return (np.stack([red, green]) - 32768) / 64 * (blue > 0), blue > 0
