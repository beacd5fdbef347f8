"""Web servers and S3, on loopback. Each test's process has dummy keys and no other address."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings

import pytest
from support import PROGRAMS, assert_same, eventually, python
from support.servers import FAILURES, SECRET, environment, serving, write_tar
from support.videos import X264, encode

import forkless
from forkless import DataLoader, ImageList, TarShards, VideoList
from forkless import transforms as t

CROP = t.RandomResizedCrop(16)


@pytest.fixture
def server(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "served")
    paths = sorted(root.glob("*/*"))
    paths[0] = paths[0].rename(root / "class0/a b%é#.jpg")
    (root / "list.txt").write_text(
        "".join(f"./class0/../{p.relative_to(root)}\t{at}\n" for at, p in enumerate(paths))
    )
    for number in range(2):
        files = [
            (at, paths[at % 24].read_bytes()) for at in range(100 * number, 100 * number + 100)
        ]
        members = [
            m for at, data in files for m in [(f"{at}.jpg", data), (f"{at}.cls", b"%d" % at)]
        ]
        write_tar(root / f"{number}.tar", members)
    with serving(root) as server:
        yield server


def datasets(base):
    return ImageList(f"{base}/list.txt", transform=CROP), TarShards(
        f"{base}/{{0,1}}.tar", transform=CROP
    )


def load(dataset, **options):
    """Shards are shuffled in another way on disk than behind an address, so they stay in order."""
    return list(DataLoader(dataset, 64, not isinstance(dataset, TarShards), seed=0, **options))


@pytest.mark.parametrize("options", [{}, {"isolate": True}, {"memory_budget": "2MiB"}])
def test_objects_load_as_files_do(server, options):
    for remote, local in zip(datasets(server.url), datasets(server.root), strict=True):
        assert_same(load(remote, **options), load(local))


def test_single_files_and_videos(server):
    encode(server.root / "a.mp4", X264)
    (server.root / "videos.txt").write_text(f"{server.url}/a.mp4 0\n")
    (server.root / "local.txt").write_text("a.mp4 0\n")
    assert_same(*(load(VideoList(server.root / name)) for name in ("videos.txt", "local.txt")))
    assert forkless.probe(f"{server.url}/a.mp4") == forkless.probe(server.root / "a.mp4")
    assert_same(*(forkless.decode_image(f"{b}/class1/01.jpg") for b in (server.url, server.root)))


def test_shards_are_read_in_runs_and_indexed_once(server):
    datasets(server.url)
    server.requests.clear()
    shards = TarShards(f"{server.url}/{{0,1}}.tar", transform=CROP)
    assert {method for method, _ in server.requests} == {"HEAD"}
    load(shards)
    assert len(server.requests) < 200 / 5


@pytest.mark.parametrize("tail", [[], [lambda record: record]], ids=["native", "python"])
def test_shuffled_batches_come_from_many_places_in_few_requests(server, tail):
    count = 8192
    members = [(f"{at}.cls", (b"%d" % at).ljust(16_000)) for at in range(count)]
    write_tar(server.root / "sorted.tar", members)
    shards = TarShards(f"{server.url}/sorted.tar", {"cls": "label"}, t.Compose(tail))
    server.requests.clear()
    batches = [batch["label"].tolist() for batch in DataLoader(shards, 64, True, seed=0)]
    assert sorted(itertools.chain(*batches)) == list(range(count))
    assert min(len({label // 16 for label in batch}) for batch in batches) >= 32
    assert len(server.requests) < count / 8


def test_an_epoch_keeps_its_order_when_the_shards_move_to_a_disk(server):
    remote, local = (
        DataLoader(datasets(base)[1], 8, True, seed=0) for base in (server.url, server.root)
    )
    batches = iter(remote)
    next(batches)
    local.load_state_dict(remote.state_dict())
    resumed = iter(local)
    assert_same(next(resumed), next(batches))
    assert local.state_dict() == remote.state_dict()
    assert_same(list(resumed), list(batches))
    assert local.state_dict()["order"] != remote.state_dict()["order"]


def test_a_touched_shard_still_loads(server):
    shards = datasets(server.url)[1]
    expected = load(shards)
    os.utime(server.root / "1.tar", (1, 1))
    assert_same(load(shards, on_error="skip"), expected)


def test_a_cache_spares_the_transfer_but_sees_a_change(server):
    loader = DataLoader(datasets(server.url)[0], 24, cache="8MiB")
    list(loader)
    server.requests.clear()
    shutil.copy(server.root / "class1/01.jpg", server.root / "class2/02.jpg")
    list(loader)
    assert [name for method, name in server.requests if method == "GET"] == ["class2/02.jpg"]


def test_many_reads_wait_at_once_beside_one_decoding_thread(server):
    dataset, all_waiting = datasets(server.url)[0], threading.Barrier(8, timeout=60)
    held = os.listdir(server.root / "class2")

    def wait_for_the_others():
        all_waiting.wait()

    server.fault = lambda name, _: wait_for_the_others if os.path.basename(name) in held else None
    assert len(list(DataLoader(dataset, 2, num_workers=1))) == 12
    assert not all_waiting.broken


@pytest.mark.parametrize("fault", [503, 500, 429, "drop", "cut"])
def test_passing_faults_are_retried(server, fault):
    server.fault = lambda name, attempt: fault if attempt <= 2 else None
    for remote, local in zip(datasets(server.url), datasets(server.root), strict=True):
        assert_same(load(remote), load(local))


def test_a_shard_that_is_cut_or_replaced_is_an_error(server, monkeypatch):
    shards, path = datasets(server.url)[1], server.root / "1.tar"
    monkeypatch.setenv("FORKLESS_STORE_TIMEOUT", "0.2")
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(forkless.Error, match=r"1\.tar/.*since it was indexed"):
        load(shards, on_error="skip")
    with pytest.raises(forkless.Error, match=r"1\.tar.*cut short"):
        datasets(server.url)


def test_lasting_faults_are_named_errors_without_secrets(server):
    faults = {"503": 503, "403": 403, "404": 404, "drop": "drop", "cut": "cut", "stall": "stall"}
    for name in faults:
        shutil.copy(server.root / "class1/01.jpg", server.root / f"class1/{name}")
    server.fault = lambda name, _: faults[os.path.basename(name)]
    addresses = [f"s3://class1/{name}" for name in faults]
    addresses += [
        f"{server.url}/class1/{name}?Signature={SECRET}" for name in ("503", "403", "drop")
    ]
    variables = environment(server.url, AWS_SESSION_TOKEN=f"token-{SECRET}")
    lines = python(FAILURES, *addresses, env=variables).stdout.splitlines()
    reasons = [
        "503",
        "credentials",
        "no such object",
        "",
        "broke off|body",
        "time",
        "503",
        "credentials",
        "",
    ]
    for address, line, reason in zip(addresses, lines, reasons, strict=True):
        assert address.split("?")[0].rsplit("/")[-1] in line
        assert any(word in line for word in reason.split("|")), line
        assert line.startswith("SampleError") == address.endswith("404")
        assert SECRET not in line
        assert "dummy-key-id" not in line


def test_without_keys_the_metadata_service_can_be_kept_out(server):
    setting = {"AWS_EC2_METADATA_DISABLED": "true"}
    variables = environment(
        server.url, AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None, **setting
    )
    assert (
        "there are no credentials" in python(FAILURES, "s3://class1/01.jpg", env=variables).stdout
    )
    assert server.requests == []
    variables["AWS_SKIP_SIGNATURE"] = "true"
    assert python(FAILURES, "s3://class1/01.jpg", env=variables).stdout == ""
    assert server.requests == [("GET", "class1/01.jpg")]


def test_s3(server):
    import boto3
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        address = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "dummy-key-id", "aws_secret_access_key": SECRET}
        client = boto3.client("s3", "us-east-1", endpoint_url=address, **keys)
        client.create_bucket(Bucket="data")
        for path in filter(os.path.isfile, server.root.rglob("*")):
            client.put_object(
                Bucket="data", Key=f"v1/{path.relative_to(server.root)}", Body=path.read_bytes()
            )
        script = """
        import sys, zlib
        sys.modules["torch"] = None
        from forkless import DataLoader, ImageList, TarShards, transforms
        crop = transforms.RandomResizedCrop(16)
        for base in sys.argv[1:]:
            files, shards = ImageList(base + "/list.txt", None, crop), TarShards(base + "/{0..1}.tar", None, crop)
            print([zlib.crc32(images) for images, _ in DataLoader(files, 8, True, seed=0)], end="")
            print([zlib.crc32(batch["image"]) for batch in DataLoader(shards, 64, seed=0)])
        """
        variables = environment(address, FORKLESS_STORE_TIMEOUT=None)
        remote, local = python(
            script, "s3://data/v1", server.root, env=variables
        ).stdout.splitlines()
        assert remote == local
    finally:
        moto.stop()


@pytest.mark.parametrize("fault", [400, 405, 501, "drop"])
def test_a_server_that_refuses_head_is_asked_with_get(server, fault):
    server.fault = lambda *_: fault if server.requests[-1][0] == "HEAD" else None
    assert_same(load(datasets(server.url)[0], cache="8MiB"), load(datasets(server.root)[0]))


@pytest.mark.parametrize(
    "setting", [{"AWS_ENDPOINT": "127.0.0.1:1"}, {"AWS_SESSION_TOKEN": "dummy\n"}], ids=str
)
def test_a_malformed_setting_is_named(server, setting):
    message = python(FAILURES, "s3://class1/01.jpg", env=environment(server.url, **setting)).stdout
    assert next(iter(setting)) in message
    assert "panicked" not in message


def test_short_bodies_without_an_etag_are_fetched_again(server):
    server.has_etags = False
    server.fault = lambda name, attempt: "cut" if attempt <= 6 else None
    remote, local = datasets(server.url)[0], datasets(server.root)[0]
    assert_same(load(remote, on_error="skip"), load(local))


def test_a_length_that_no_machine_holds_is_an_error(server):
    dataset = datasets(server.url)[0]
    server.fault = lambda *_: "huge"
    with pytest.raises(forkless.BudgetError):
        load(dataset, memory_budget="64MiB")
    with warnings.catch_warnings(action="ignore"), pytest.raises(forkless.Error, match="announces"):
        load(dataset)


@pytest.mark.parametrize("fault", [503, 403, "drop"])
@pytest.mark.parametrize("tail", [[], [abs]], ids=["native", "python"])
def test_a_server_that_stays_down_stops_the_run(server, monkeypatch, fault, tail):
    dataset = ImageList(f"{server.url}/list.txt", transform=t.Compose([CROP, *tail]))
    monkeypatch.setenv("FORKLESS_STORE_TIMEOUT", "0.05")
    server.fault = lambda name, _: fault if "class1" in name else None
    loader = DataLoader(dataset, 4, on_error="skip")
    with pytest.raises(forkless.Error, match=r"loading stops at .*class1") as error:
        list(loader)
    assert not isinstance(error.value, forkless.SampleError)
    assert "remove" not in str(error.value)
    assert not loader.errors


def test_a_job_that_is_suspended_keeps_its_retries(server):
    script = "import sys; sys.modules['torch'] = None; import forkless; forkless.decode_image(sys.argv[1])"
    command = [sys.executable, "-c", script, f"{server.url}/class1/01.jpg"]
    server.fault = lambda *_: 503
    variables = environment(server.url, FORKLESS_STORE_TIMEOUT="0.5")
    with subprocess.Popen(command, env=variables) as job:
        eventually(lambda: server.requests)
        job.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        failures = len(server.requests) + 3
        server.fault = lambda _, attempt: 503 if attempt <= failures else None
        job.send_signal(signal.SIGCONT)
    assert job.returncode == 0


@pytest.mark.parametrize(
    "form",
    [
        "pipe:curl -s {server}/0.tar -H 'Authorization: Bearer {secret}'",
        "az://box/0.tar?sig={secret}",
        "http://user:{secret}@{host}/0.tar",
        "http:/{host}/0.tar?sig={secret}",
        "s3://key:a/{secret}@class1/0.tar",
    ],
)
def test_a_form_that_is_not_read_is_refused_unseen(server, tmp_path, form):
    address = form.format(server=server.url, host=server.url.split("/")[-1], secret=SECRET)
    (tmp_path / "rows.tsv").write_text(f"a.jpg\t0\n{address}\t1\n")
    for opening in [
        lambda: TarShards(address),
        lambda: ImageList(address),
        lambda: ImageList(server.root / "list.txt", address),
        lambda: ImageList(tmp_path / "rows.tsv"),
        lambda: forkless.ImageFolder(address),
        lambda: forkless.Coco(address),
        lambda: forkless.Records({"image": forkless.Images(address)}),
        lambda: forkless.Records({"image": forkless.Images([address])}),
        lambda: forkless.decode_image(address),
        lambda: forkless.probe(address),
    ]:
        with pytest.raises((forkless.Error, ValueError)) as error:
            opening()
        assert SECRET not in f"{error.value} {vars(error.value)}"
    assert server.requests == []


def test_an_s3_key_is_sent_as_written_or_not_at_all(server):
    keys = ["/01.jpg", "01.jpg/", "../class1/01.jpg", "a b%2F#?.jpg"]
    addresses = [f"s3://class1/{key}" for key in keys]
    assert len(python(FAILURES, *addresses, env=environment(server.url)).stdout.splitlines()) == 4
    assert server.requests == [("GET", f"class1/{keys[-1]}")]


def test_check_writes_no_signature(server, tmp_path):
    root, output = f"{server.url}/?sig={SECRET}", tmp_path / "good.csv"
    command = [
        PROGRAMS / "forkless",
        "check",
        server.root / "list.txt",
        "--root",
        root,
        "-o",
        output,
    ]
    subprocess.run(command, check=True, env=environment(server.url, FORKLESS_STORE_TIMEOUT=None))
    assert SECRET not in output.read_text()
    assert_same(load(ImageList(output, root, CROP)), load(datasets(server.root)[0]))
