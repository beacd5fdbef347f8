"""What a scan of folders takes, and what it says of the rest."""

import pytest

from forkless import ImageFolder, Images, ManifestError, Records, VideoFolder


def touch(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_one_warning_counts_the_media_that_is_left_out(tmp_path):
    touch(tmp_path, "a/1.jpg a/2.GIF a/._2.gif a/3.heic a/notes.txt b/1.png b/4.gif b/.old/1.jpg")
    touch(tmp_path, "b/.ipynb_checkpoints/1-checkpoint.png")
    counts = r"2 ending in \.gif, 1 ending in \.heic, 1 in hidden folders\."
    for make in (ImageFolder, lambda root: Records({"image": Images(root)})):
        with pytest.warns(UserWarning, match=counts) as caught:
            assert len(make(tmp_path)) == 2
        assert len(caught) == 1


def test_a_folder_of_only_other_media_says_so(tmp_path):
    with pytest.raises(ManifestError, match=r"2 ending in \.avif.*manifest"):
        ImageFolder(touch(tmp_path, "a/1.avif b/1.avif"))


def test_videos_in_any_container_are_samples_but_a_preview_of_frames_is_not(tmp_path):
    touch(tmp_path, "a/1.mpg a/2.TS a/3.flv a/4.wmv a/5.gif a/5.jpg b/1.gif b/2.mxf")
    touch(tmp_path, "b/take/1.jpg b/take/2.jpg b/take/preview.gif")
    with pytest.warns(UserWarning, match=r"1 ending in \.gif, 1 ending in \.mxf"):
        assert len(VideoFolder(tmp_path)) == 7
