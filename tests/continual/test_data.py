"""Loading MNIST: the sample, folders as people have them, damaged files, and the download."""

import functools
import gzip
import hashlib
import shutil
import socket
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from somlearn.continual import mnist
from somlearn.continual.data import digits as data

IMAGES, LABELS, TEST_IMAGES, TEST_LABELS = data.FILES


@pytest.fixture
def folder(digits, tmp_path):
    data.write_sample(digits, tmp_path / "digits", n_train=6, n_test=2)
    return tmp_path / "digits"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("SOMLEARN_DATA", raising=False)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(data.pooch, "os_cache", lambda name: tmp_path / "cache")
    return tmp_path / "cache"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.failures:
            self.server.failures -= 1
            self.send_error(503)
        else:
            super().do_GET()


@pytest.fixture
def server(folder, monkeypatch):
    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.failures = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        sums = {name: hashlib.md5((folder / name).read_bytes()).hexdigest() for name in data.FILES}
        monkeypatch.setattr(data, "FILES", sums)
        monkeypatch.setattr(data, "URL", f"http://127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


def test_the_sample_is_balanced_scaled_and_small(digits):
    assert np.bincount(digits.y_train).tolist() == [1200] * 10
    assert digits.y_train[:5].tolist() == [5, 0, 4, 1, 9]
    assert (digits.X_test.shape, digits.X_test.min(), digits.X_test.max()) == ((2000, 784), 0, 1)
    files = (Path(data.__file__).parents[1] / "mnist_sample").iterdir()
    assert sum(file.stat().st_size for file in files) < 3e6


def test_validation_holds_no_test_image(digits):
    split = digits.validation()
    assert np.array_equal(split.train_images, digits.train_images[:10_000])
    assert np.array_equal(split.test_images, digits.train_images[10_000:])


@pytest.mark.parametrize("separator", ["-idx", ".idx"])
def test_unpacked_files_are_the_same_data(folder, separator):
    packed = mnist(folder).sha256
    for file in list(folder.iterdir()):
        (folder / file.stem.replace("-idx", separator)).write_bytes(
            gzip.decompress(file.read_bytes())
        )
        file.unlink()
    assert mnist(folder).sha256 == packed


def test_the_content_tells_whether_a_file_is_gzipped(folder):
    expected = mnist(folder).sha256
    (folder / IMAGES).rename(folder / IMAGES.removesuffix(".gz"))
    (folder / LABELS).write_bytes(gzip.decompress((folder / LABELS).read_bytes()))
    assert mnist(folder).sha256 == expected


def renamed(folder, prefix):
    for file in list(folder.glob("t*")):
        file.rename(folder / f"{prefix}-{file.name.replace('t10k', 'test')}")


def test_emnist_is_found_by_its_names(folder, digits):
    letters = mnist(folder).sha256
    renamed(folder, "emnist-letters")
    (folder / f"._emnist-letters-{IMAGES}").write_bytes(b"what macOS leaves in an archive")
    assert mnist(folder).sha256 == letters
    data.write_sample(digits, folder, n_train=1, n_test=1)
    assert len(mnist(folder).y_train) == 10
    renamed(folder, "emnist-digits")
    with pytest.raises(ValueError, match="several sets: emnist-digits, emnist-letters"):
        mnist(folder)
    assert mnist(folder / "emnist-letters").sha256 == letters
    with pytest.raises(FileNotFoundError, match="is missing"):
        mnist(folder / "emnist-leters")
    (folder / f"emnist-digits-{LABELS}").unlink()
    with pytest.raises(FileNotFoundError, match="training labels of emnist-digits are missing"):
        mnist(folder / "emnist-digits")


def test_qmnist_has_its_class_in_the_first_of_eight_columns(folder):
    def write(part, table):
        header = bytes([0, 0, 12, 2]) + np.array(table.shape, ">u4").tobytes()
        content = gzip.compress(header + table.astype(">i4").tobytes())
        (folder / f"qmnist-{part}-labels-idx2-int.gz").write_bytes(content)

    expected = mnist(folder)
    (folder / LABELS).unlink(), (folder / TEST_LABELS).unlink(), renamed(folder, "qmnist")
    for part, y in ("train", expected.y_train), ("test", expected.y_test):
        write(part, np.column_stack([y, np.full((len(y), 7), 70_000)]))
    assert mnist(folder).sha256 == expected.sha256
    write("test", np.eye(10)[expected.y_test])
    with pytest.raises(ValueError, match="not one of QMNIST's"):
        mnist(folder)


def test_the_environment_names_a_folder(folder, cache, monkeypatch):
    monkeypatch.setenv("SOMLEARN_DATA", str(folder))
    assert len(mnist().y_train) == 60


@pytest.mark.parametrize(
    "spoil",
    [
        lambda packed: packed[: len(packed) // 2],
        lambda packed: packed[:-4],
        lambda packed: packed[:-8] + bytes(4) + packed[-4:],
        lambda packed: b"",
        lambda packed: b"<html>Not found</html>",
        lambda packed: gzip.compress(gzip.decompress(packed)[:-1]),
        lambda packed: gzip.compress(gzip.decompress(packed) + b"!"),
        lambda packed: gzip.compress(bytes([0, 0, 8, 3]) + b"\xff" * 12),
    ],
)
def test_a_damaged_file_is_named(folder, spoil):
    (folder / IMAGES).write_bytes(spoil((folder / IMAGES).read_bytes()))
    with pytest.raises(ValueError, match=IMAGES) as error:
        mnist(folder)
    assert "swapped" not in str(error.value)


@pytest.mark.parametrize("pair", [(IMAGES, LABELS), (LABELS, TEST_LABELS), (IMAGES, TEST_IMAGES)])
def test_swapped_files_are_noticed(folder, pair):
    first, second = (folder / name for name in pair)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0]), first.write_bytes(contents[1])
    with pytest.raises(ValueError, match="swapped"):
        mnist(folder)


def test_a_missing_file_is_named(folder):
    (folder / TEST_LABELS).unlink()
    with pytest.raises(FileNotFoundError, match=f"{TEST_LABELS} is missing"):
        mnist(folder)


def test_a_download_is_cached(folder, cache, server):
    expected = mnist(folder).sha256
    assert mnist().sha256 == expected
    shutil.rmtree(folder)
    assert mnist().sha256 == expected


def test_a_download_is_tried_three_times(folder, cache, server):
    server.failures = 5
    with pytest.raises(OSError, match=f"Cannot download {IMAGES}"):
        mnist()
    assert server.failures == 2
    assert mnist().sha256 == mnist(folder).sha256


def test_a_wrong_download_is_not_kept(folder, cache, server):
    (folder / LABELS).write_bytes(b"something else")
    with pytest.raises(OSError, match="checksum is wrong"):
        mnist()
    assert [file.name for file in cache.iterdir()] == [IMAGES]


@pytest.mark.parametrize("damage", [lambda text: text[:99], lambda text: text[:-1] + b"1", None])
def test_a_wrong_file_in_the_cache_is_fetched_again(digits, folder, cache, server, damage):
    data.write_sample(digits, cache, n_train=3, n_test=1)  # other digits, in sound files
    if damage:
        (cache / IMAGES).write_bytes(damage((folder / IMAGES).read_bytes()))
    assert mnist().sha256 == mnist(folder).sha256


def test_a_server_that_never_answers_is_given_up(cache, monkeypatch):
    monkeypatch.setattr(data, "PATIENCE", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(data, "URL", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        with pytest.raises(OSError, match="Timeout"):
            mnist()


def test_offline_the_error_says_what_to_put_where(folder, cache, server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(data, "URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(OSError) as error:
            mnist()
        assert all(word in str(error.value) for word in [*data.FILES, str(cache)])
        shutil.copytree(folder, cache, dirs_exist_ok=True)
        assert len(mnist().y_train) == 60
