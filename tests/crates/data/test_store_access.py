"""Tokens, redirects, rate limits, certificates and AWS profiles, against servers on loopback."""

import email.utils
import gzip
import json
import re
import ssl
import subprocess
import time

import pytest
from support import picture, python
from support.servers import FAILURES, SECRET, Reply, environment, serving, write_tar

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
LOAD_SHARD = """
import sys
sys.modules["torch"] = None
from forkless import DataLoader, TarShards
loader = DataLoader(TarShards(sys.argv[1]), 2, True, memory_budget="2MiB")
print(sum(len(batch["image"]) for _ in range(30) for batch in loader))
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "bucket").mkdir()
    picture(40, 40).save(tmp_path / "bucket/a.png")
    data = (tmp_path / "bucket/a.png").read_bytes()
    members = [m for at in range(20) for m in [(f"{at}.jpg", data), (f"{at}.cls", b"1")]]
    write_tar(tmp_path / "a.tar", members)
    return tmp_path


@pytest.fixture
def server(root):
    with serving(root) as server:
        yield server


def failures(server, *addresses, **variables):
    return python(FAILURES, *addresses, env=environment(server.url, **variables)).stdout


def test_a_token_stays_with_its_host_and_a_redirect_is_reused_until_it_expires(server, root):
    with serving(root) as cdn:
        for name in ("first", "second"):
            (root / name).hardlink_to(root / "a.tar")

        def valid_address():
            return f"{cdn.url}/{'first' if cdn.attempts['GET', 'first'] <= 30 else 'second'}"

        server.fault = lambda *_: Reply(302, Location=valid_address())
        cdn.fault = lambda name, at: 403 if name == "first" and at > 30 else None
        lines = f"{server.url}/ Authorization: Bearer {SECRET}\r\n\n{cdn.url}/other/ X-Key: 1"
        variables = environment(server.url, FORKLESS_HTTP_HEADERS=lines)
        assert python(LOAD_SHARD, f"{server.url}/a.tar", env=variables).stdout == "600\n"
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {SECRET}"}
    assert not any(headers["Authorization"] or headers["X-Key"] for headers in cdn.headers)
    # Requests that are under way at once each ask for the address.
    assert cdn.attempts["GET", "second"] > 0
    assert server.attempts["GET", "a.tar"] < len(cdn.requests) / 3, (server.attempts, cdn.attempts)


def test_a_malformed_header_is_named_and_not_shown(server):
    message = failures(server, f"{server.url}/a", FORKLESS_HTTP_HEADERS=f"Authorization: {SECRET}")
    assert "line 1 of FORKLESS_HTTP_HEADERS" in message
    assert SECRET not in message


@pytest.mark.parametrize("form", ["seconds", "date", "window"])
def test_a_server_is_left_alone_for_as_long_as_it_asks(server, form):
    times = []

    def limit(_, attempt):
        times.append(time.monotonic())
        headers = {
            "seconds": {"Retry_After": 1},
            "date": {"Retry_After": email.utils.formatdate(time.time() + 2, usegmt=True)},
            "window": {"RateLimit": '"resolvers";r=0;t=1'},
        }
        return Reply(429, **headers[form]) if attempt == 1 else None

    server.fault = limit
    assert failures(server, f"{server.url}/bucket/a.png") == ""
    assert len(times) == 2
    assert times[1] - times[0] > 0.9


def test_a_compressed_reply_and_a_loop_of_redirects_are_bad_samples(server, root):
    replies = {
        "packed": Reply(200, gzip.compress(b"abc"), Content_Encoding="gzip"),
        "loop": Reply(302, Location="/loop"),
        "plain": Reply(200, (root / "bucket/a.png").read_bytes(), Content_Encoding="utf-8"),
    }
    server.fault = lambda name, _: replies[name]
    packed, loop = failures(server, *(f"{server.url}/{name}" for name in replies)).splitlines()
    assert re.match("SampleError.*packed.*Content-Encoding: gzip", packed)
    assert re.match("SampleError.*redirects it over 10 times", loop)


def test_a_bad_certificate_fails_at_once_and_a_machine_needs_no_store_of_them(server, root):
    subprocess.check_output(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE".split(),
        cwd=root,
        stderr=subprocess.STDOUT,
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        root / "cert.pem", root / "key.pem"
    )
    with serving(root, context) as secure:
        address = f"{secure.url}/bucket/a.png"
        message = failures(server, address)
        assert "SSL_CERT_FILE" in message
        assert "it was tried for" not in message
        assert failures(server, address, SSL_CERT_FILE=str(root / "cert.pem")) == ""
    none = {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(root / "absent")}
    assert failures(server, f"{server.url}/bucket/a.png", "s3://bucket/a.png", **none) == ""


def signers(server):
    """The key and the region of each request."""
    signatures = (headers["Authorization"] for headers in server.headers)
    return [re.search(r"Credential=(.*?)/\d+/(.*?)/", text).groups() for text in signatures]


def test_a_profile_gives_keys_and_a_region_and_the_environment_comes_first(server, root):
    (root / "config").write_text(
        "# mine\r\n[default]\r\nregion = eu-west-1\r\n[profile work]\r\nregion=eu-north-1\r\n"
        "s3 =\r\n  max_concurrent_requests = 4\r\n"
    )
    (root / "keys").write_text(
        f"[default]\naws_access_key_id = usual\naws_secret_access_key = {SECRET}\n"
        f"[work]\nAWS_ACCESS_KEY_ID=of-work\naws_secret_access_key={SECRET}/+=\n"
    )
    files = {"AWS_CONFIG_FILE": f"{root}/config", "AWS_SHARED_CREDENTIALS_FILE": f"{root}/keys"}
    for more in (NO_KEYS, NO_KEYS | {"AWS_PROFILE": "work"}, {"AWS_REGION": "us-west-2"}):
        assert failures(server, "s3://bucket/a.png", **files, **more) == ""
    assert signers(server) == [
        ("usual", "eu-west-1"),
        ("of-work", "eu-north-1"),
        ("dummy-key-id", "us-west-2"),
    ]
    assert 'no AWS profile "play"' in failures(
        server, "s3://bucket/a.png", **files, **NO_KEYS, AWS_PROFILE="play"
    )


@pytest.mark.parametrize(("end", "fetches"), [("2001", 3), ("2999", 1)])
def test_keys_that_expire_are_fetched_again(server, root, end, fetches):
    keys = {"AccessKeyId": "key$$", "SecretAccessKey": SECRET}
    printed = json.dumps(keys | {"Version": 1, "Expiration": f"{end}-01-01T00:00:00Z"})
    (root / "keys.sh").write_text(f"cat <<END\n{printed}\nEND\n")
    (root / "config").write_text(f'[default]\ncredential_process = sh "{root}/keys.sh"\n')
    addresses = ["s3://bucket/a.png"] * 3
    assert failures(server, *addresses, AWS_CONFIG_FILE=f"{root}/config", **NO_KEYS) == ""
    assert len(set(signers(server))) == fetches


def test_a_bucket_in_another_region_is_found(server):
    moved = Reply(301, x_amz_bucket_region="ap-south-1")
    server.fault = lambda *_: None if signers(server)[-1][1] == "ap-south-1" else moved
    assert failures(server, *["s3://bucket/a.png"] * 2) == ""
    assert [region for _, region in signers(server)] == ["us-east-1", "ap-south-1", "ap-south-1"]


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (403, "SignatureDoesNotMatch", "(SignatureDoesNotMatch)"),
        (400, "ExpiredToken", "keys have expired"),
        (404, "NoSuchBucket", "no such bucket"),
    ],
)
def test_the_replys_code_is_told_and_blames_no_sample(server, status, code, words):
    server.fault = lambda *_: Reply(status, f"<Error><Code>{code}</Code></Error>".encode())
    message = failures(server, "s3://bucket/a.png")
    assert words in message
    assert not message.startswith("SampleError")
