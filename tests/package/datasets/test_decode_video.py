"""`decode_video`, against a sequential decode."""

import numpy as np
import pytest
import torch
from support.videos import X264, encode, numbers_shown, sequential
from torchvision.transforms import v2

import forkless
from forkless import decode_video, frames
from forkless import transforms as t


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / "a.mp4", X264, 40)


def test_indices_of_a_path_and_of_bytes(video):
    expected = torch.from_numpy(sequential(video)[[30, 2, 2, -1]]).permute(0, 3, 1, 2)
    for source in (video, str(video), video.read_bytes()):
        for indices in ([30, 2, 2, -1], np.array([30, 2, 2, 39]), torch.tensor([30, 2, 2, 39])):
            assert decode_video(source, indices).equal(expected)
    chain = v2.Compose([v2.CenterCrop(32), torch.neg])
    assert decode_video(video, [30, 2, 2, -1], chain).equal(chain(expected))


def test_rules_clips_and_views(video):
    clip = decode_video(video, frames.Window(3, 2), layout="THWC", output="numpy")
    assert np.diff(numbers_shown(clip)).tolist() == [2, 2]
    clips = decode_video(video, frames.Clips(2, 4), t.Views([t.Resize((8, 8)), t.Resize((6, 6))]))
    assert [[view.shape for view in one] for one in clips] == [[(4, 3, 8, 8), (4, 3, 6, 6)]] * 2


def test_errors_say_what_is_wrong(video, tmp_path):
    with pytest.raises(forkless.SampleError, match=r"a\.mp4.*40"):
        decode_video(video, [40])
    with pytest.raises(forkless.SampleError, match=r"absent\.mp4"):
        decode_video(tmp_path / "absent.mp4", [0])
    with pytest.raises(forkless.SampleError):
        decode_video(b"no video", [0])
    with pytest.raises(TypeError, match="list of indices"):
        decode_video(video, 8)
