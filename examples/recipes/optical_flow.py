"""Optical flow, as FlowNet is trained. Rotation is bilinear, where the original uses a spline.

``python optical_flow.py [FOLDER]``, where the folder is FlyingChairs, Sintel or KITTI.
A batch is ``[[first, second], flow]``.
"""

from pathlib import Path
from typing import Any

from common import main, make_chairs

from forkless import DataLoader, Flows, Images, Records
from forkless import transforms as t


def files(folder: Path) -> list[Any]:
    """Those of the first frames, the second frames and the flow."""
    if (folder / "flow_occ").is_dir():
        return [
            folder / name for name in ("image_2/*_10.png", "image_2/*_11.png", "flow_occ/*_10.png")
        ]
    if not (folder / "clean").is_dir():
        return [folder / name for name in ("*_img1.ppm", "*_img2.ppm", "*_flow.flo")]

    def frame(flow: Path, later: int) -> Path:
        return folder / "clean" / flow.parent.name / f"frame_{int(flow.stem[6:]) + later:04}.png"

    flows = sorted(folder.glob("flow/*/frame_*.flo"))
    return [[frame(flow, 0) for flow in flows], [frame(flow, 1) for flow in flows], flows]


def batches(folder: Path, **options: Any) -> DataLoader[Any]:
    first, second, flow = files(folder)
    chain = t.Compose(
        [
            t.RandomPairShift(10),
            t.RandomPairRotation(10, difference=5),
            t.RandomCrop((320, 448)),
            t.RandomVerticalFlip(),
            t.RandomHorizontalFlip(),
            t.ToTensor(),
            t.Normalize([0.45, 0.432, 0.411], 1),
        ]
    )
    dataset = Records([[Images(first), Images(second)], Flows(flow, scale=1 / 20)], chain)
    return DataLoader(dataset, 8, shuffle=True, **options)


if __name__ == "__main__":
    main(batches, make_chairs)
