"""`SOM` and its supervised forms, as a user meets them."""

import os
import subprocess
import sys
import tracemalloc
from copy import deepcopy
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage, sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import ThreadpoolController

from somlearn import SOM, SOMClassifier, SOMRegressor, load
from somlearn.base import threads
from somlearn.som.engine.training import TrainingState

both_methods = pytest.mark.parametrize("method", ["batch", "online"])


@pytest.fixture
def X():
    return np.random.default_rng(0).uniform(size=(600, 2)) @ np.array([[1, 0, 0.5], [0, 1, 0.2]])


@pytest.mark.parametrize(
    "model",
    [SOM(), SOM(missing="skip"), SOM(method="online"), SOMClassifier(), SOMRegressor()],
    ids=repr,
)
def test_scikit_learns_checks(model):
    reason = "An online step on a row of weight 2 is not two steps at random times."
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(checks, reason) if model.method == "online" else None
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@both_methods
@pytest.mark.parametrize("init", ["pca", "sample"])
@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_the_defaults_give_an_ordered_map_even_of_sorted_rows(X, method, init, topology):
    X = X[np.argsort(X[:, 0])]
    som = SOM(method=method, init=init, topology=topology, random_state=0).fit(X)
    assert som.topographic_error(X) < 0.08
    assert som.quantization_error(X) < 0.05


@both_methods
def test_a_chain_sorts_a_line_and_a_ring_closes(method):
    line = np.random.default_rng(0).uniform(size=(500, 1))
    steps = np.diff(SOM(shape=(1, 20), method=method, random_state=0).fit(line).weights_.ravel())
    assert (steps > 0).all()
    circle = np.hstack([np.cos(2 * np.pi * line), np.sin(2 * np.pi * line)])
    ring = SOM(shape=(1, 20), toroidal=True, method=method, random_state=0).fit(circle)
    assert ring.topographic_error(circle) == 0


@both_methods
def test_the_seed_and_not_the_threads_decides_the_map(method):
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    som = SOM(shape=(3, 4), method=method, n_epochs=2, random_state=0, n_jobs=1)
    first, nodes = som.fit(X).weights_, som.predict(X)
    np.testing.assert_array_equal(som.set_params(n_jobs=3).fit(X).weights_, first)
    np.testing.assert_array_equal(som.predict(X), nodes)
    assert not np.array_equal(som.set_params(random_state=1).fit(X).weights_, first)


def test_torch_trains_the_same_map(X):
    np.testing.assert_array_equal(SOM(device="cpu:0").fit(X).weights_, SOM().fit(X).weights_)


def test_partial_fits_on_the_whole_table_are_the_epochs_of_fit(X):
    som = SOM(schedule_length=6000)
    for _ in range(10):
        som.partial_fit(X)
    np.testing.assert_array_equal(som.weights_, SOM().fit(X).weights_)
    assert som.n_samples_seen_ == som.schedule_length_ == 6000
    np.testing.assert_allclose(som.history_["radius"], np.geomspace(5, 1, 10))


@both_methods
@pytest.mark.parametrize("size", [1, 50])
def test_small_chunks_make_as_good_a_map(X, method, size):
    som = SOM(method=method, random_state=0)
    for chunk in 3 * np.split(X, len(X) // size):
        som.partial_fit(chunk)
    assert som.quantization_error(X) < 1.25 * SOM().fit(X).quantization_error(X)
    assert som.topographic_error(X) < 0.15
    assert som.history_["radius"].is_monotonic_decreasing and len(som.history_) <= 1000


@both_methods
@pytest.mark.parametrize("length", [None, 10_000])
@pytest.mark.parametrize("cuts", [[], [5000], [9700], [3000, 6000, 9000]], ids=str)
@pytest.mark.filterwarnings("error")
def test_few_chunks_make_as_good_a_map(method, length, cuts):
    X = np.random.default_rng(0).uniform(size=(10_000, 2))
    som = SOM(method=method, schedule_length=length, random_state=0)
    for chunk in np.split(X, cuts):
        som.partial_fit(chunk)
    assert som.quantization_error(X) < 1.08 * SOM(random_state=0).fit(X).quantization_error(X)
    assert som.topographic_error(X) < 0.02 and som.n_samples_seen_ == len(X)


def test_one_batch_chunk_is_fit(X):
    np.testing.assert_allclose(SOM().partial_fit(X).weights_, SOM().fit(X).weights_, atol=1e-12)


@both_methods
def test_a_map_short_of_its_default_schedule_says_so(X, method):
    with pytest.warns(UserWarning, match="fewer than the 1,000 rows.*schedule_length"):
        SOM(method=method).partial_fit(X[:50]).predict(X)


@both_methods
def test_a_few_more_rows_do_not_wipe_a_fitted_map(X, method):
    som = SOM(method=method, random_state=0).fit(X)
    before = som.quantization_error(X)
    assert som.partial_fit(X[:3]).quantization_error(X) == pytest.approx(before, rel=0.03)


@both_methods
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_map_saved_midway_goes_on_as_if_never_stopped(X, method, dtype, tmp_path):
    frame = pd.DataFrame(X.astype(dtype), columns=list("abc"))
    som = SOM(method=method, init="sample", schedule_length=900, random_state=0)
    som.set_output(transform="pandas").partial_fit(frame[:300]).save(tmp_path / "map")
    twin = load(tmp_path / "map").partial_fit(frame[300:])
    np.testing.assert_array_equal(twin.weights_, som.partial_fit(frame[300:]).weights_, strict=True)
    pd.testing.assert_frame_equal(twin.history_, som.history_)
    pd.testing.assert_frame_equal(twin.transform(frame), som.transform(frame))


def test_in_a_pipeline_and_a_grid_search_with_data_frames():
    frame = load_iris(as_frame=True).data.sample(frac=1, random_state=0)
    pipeline = make_pipeline(StandardScaler(), SOM()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"som__shape": [(1, 2), (3, 4)]}, cv=2).fit(frame)
    distances = search.transform(frame)
    assert list(distances.columns) == [f"som{node}" for node in range(12)]
    assert distances.index.equals(frame.index)
    with pytest.raises(ValueError, match="feature names"):
        SOM().fit(frame).predict(frame[frame.columns[::-1]])


@both_methods
def test_every_container_gives_the_same_map(X, method, tmp_path):
    X = X.round(1)
    np.save(tmp_path / "X.npy", X)
    som = SOM(shape=(3, 4), method=method, n_epochs=2, random_state=0)
    expected = som.fit(X).weights_
    tables = [sparse.csr_matrix(X), sparse.coo_array(X), np.asfortranarray(X), X.astype(">f8")]
    tables += [np.load(tmp_path / "X.npy", mmap_mode="r"), X.tolist(), X.astype(object)]
    for table in [*tables, pd.DataFrame(X).convert_dtypes()]:
        np.testing.assert_array_equal(som.fit(table).weights_, expected)


@both_methods
def test_imputed_values_are_near_the_truth(X, method):
    gappy = X.copy()
    gappy[np.arange(0, 600, 2), np.arange(300) % 3] = np.nan
    frame = pd.DataFrame(gappy, index=np.arange(600) + 7, columns=list("abc"))
    filled = SOM(method=method, missing="skip", random_state=0).fit(frame).impute(frame)
    assert filled.index.equals(frame.index) and filled.columns.equals(frame.columns)
    errors, gaps = np.abs(filled.to_numpy() - X), np.isnan(gappy)
    assert errors[~gaps].max() == 0
    assert errors[gaps].mean() < 0.4 * np.abs(X - X.mean(axis=0)).mean()


def test_every_way_to_write_a_missing_value_is_one(X):
    som, row = SOM().fit(X), [0.5, np.nan, 0.35]
    expected = som.impute([row])
    assert expected[0, 1] == pytest.approx(0.5, abs=0.2)
    masked = np.ma.masked_equal([[0.5, -999, 0.35]], -999)
    for table in ([[0.5, None, 0.35]], masked, pd.DataFrame([row]).convert_dtypes()):
        np.testing.assert_array_equal(som.impute(table), expected)
        with pytest.raises(ValueError, match="NaN in row 0, column 1"):
            som.predict(table)


def test_a_feature_that_appears_late_is_learnt():
    X = np.ones((20_000, 2))
    X[:-1, 1], X[-1, 1] = np.nan, 7
    assert (SOM(shape=(2, 2), missing="skip").fit(X).weights_[..., 1] == 7).all()


def test_gaps_do_not_hide_an_anomaly():
    som = SOM.from_weights([[[0, 0, 0, 0], [9, 9, 9, 9]]], missing="skip")
    rows = [[2, 2, 2, 2], [2, np.nan, 2, np.nan], [np.nan, np.nan, np.nan, 2]]
    np.testing.assert_allclose(som.quantization_errors(rows), 4)
    np.testing.assert_allclose(som.transform(rows), [[4, 14]] * 3)
    assert som.partial_fit(rows).history_["quantization_error"].item() == pytest.approx(4)


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_an_empty_row_spoils_no_other_and_counts_nowhere(X, device):
    som = SOM(missing="skip", device=device).fit(X)
    gappy, nodes = np.vstack([X, np.full(3, np.nan)]), som.weights_.reshape(100, 3)
    central = np.linalg.norm(nodes - nodes.mean(axis=0), axis=1).argmin()
    with pytest.warns(UserWarning, match=r"no value \(1, the first being row 600"):
        assert som.predict(gappy).tolist() == [*som.predict(X), central]
    np.testing.assert_array_equal(som.impute(gappy), [*X, nodes[central]])
    assert np.isnan(som.quantization_errors(gappy)[-1]) and np.isnan(som.transform(gappy)[-1]).all()
    for measure in (som.hits, som.quantization_error, som.topographic_error):
        np.testing.assert_array_equal(measure(gappy), measure(X))
    assert np.isnan(som.quantization_error(gappy[-1:]))


@both_methods
@pytest.mark.filterwarnings("error")
def test_empty_rows_teach_nothing(X, method):
    som = SOM(method=method, missing="skip", init=X[:100], random_state=0).fit(X)
    before = som.weights_
    som.partial_fit(np.full((5, 3), np.nan))
    np.testing.assert_allclose(som.weights_, before, atol=1e-12)
    assert som.history_.notna().all(axis=None)


@both_methods
def test_an_empty_column_is_ignored_until_it_has_values(X, method, tmp_path):
    frame, settings = pd.DataFrame(X, columns=list("abc")), {"method": method, "random_state": 0}
    with pytest.warns(UserWarning, match="all NaN: d"):
        SOM(missing="skip", **settings).fit(frame.assign(d=np.nan)).save(tmp_path / "map")
    som, without = load(tmp_path / "map"), SOM(**settings).fit(frame)
    np.testing.assert_allclose(som.weights_[..., :3], without.weights_, atol=1e-9)
    for value in (np.nan, 1000.0):
        wide = frame.assign(d=value)
        np.testing.assert_allclose(som.transform(wide), without.transform(frame), atol=1e-9)
        pd.testing.assert_frame_equal(som.impute(wide), wide)
    som.partial_fit(wide[:50])
    np.testing.assert_allclose(som.impute(frame.assign(d=np.nan))["d"], 1000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.filterwarnings("error")
def test_a_codebook_is_taken_unchanged(X, dtype, metric, tmp_path):
    codebook = X[:12].reshape(3, 4, 3).astype(dtype)
    som = SOM.from_weights(codebook, topology="hexagonal", metric=metric)
    assert not np.shares_memory(som.weights_, codebook) and som.shape == (3, 4)
    som.save(tmp_path / "map")
    twin = load(tmp_path / "map")
    np.testing.assert_array_equal(twin.weights_, codebook, strict=True)
    expected = cdist(X, codebook.reshape(12, 3), metric).argmin(axis=1)
    np.testing.assert_array_equal(twin.predict(X), expected)
    np.testing.assert_array_equal(twin.partial_fit(X[:9]).weights_, som.partial_fit(X[:9]).weights_)


@both_methods
def test_a_codebook_goes_on_learning_and_a_few_rows_do_not_wipe_it(X, method):
    trained = SOM().fit(X)
    som, before = SOM.from_weights(trained.weights_, method=method), trained.quantization_error(X)
    assert som.partial_fit(X[:3]).quantization_error(X) == pytest.approx(before, rel=0.02)
    moved = X + 0.3
    for _ in range(30):
        som.partial_fit(moved)
    assert som.quantization_error(moved) < 0.5 * trained.quantization_error(moved)


def test_a_codebook_in_a_data_frame_names_the_features(X):
    frame = pd.DataFrame(X, columns=list("abc"))
    som = SOM.from_weights(frame[:6], shape=(2, 3))
    assert som.predict(frame[:6]).tolist() == [*range(6)] and som.feature_names_in_[2] == "c"
    with pytest.raises(ValueError, match="feature names"):
        som.predict(frame[list("cba")])


@pytest.mark.parametrize(
    ("weights", "settings", "message"),
    [
        (np.ones((6, 3)), {}, "with the setting shape"),
        (np.ones((6, 3)), {"shape": (2, 2)}, "do not fit"),
        (np.ones((2, 3, 1)), {"shape": (3, 2)}, "do not fit"),
        (np.ones((0, 3, 1)), {}, "shape"),
        (np.ones((2, 3, 0)), {}, "0 feature"),
        (np.full((2, 3, 1), np.nan), {}, "NaN"),
        (np.ma.masked_equal([[[1], [2]]], 2), {}, "NaN"),
        (np.zeros((2, 3, 1)), {"metric": "cosine"}, "all zeros"),
        (np.ones((2, 3, 1)), {"topology": "hex"}, "topology"),
    ],
)
def test_a_bad_codebook_is_refused(weights, settings, message):
    with pytest.raises(ValueError, match=message):
        SOM.from_weights(weights, **settings)


def test_settings_from_pandas_and_torch_train_and_are_saved(X, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    SOM(init=frame[:100], device=torch.device("cpu")).fit(frame).save(tmp_path / "map")
    expected = SOM(init=X[:100]).fit(X).weights_
    np.testing.assert_array_equal(load(tmp_path / "map").weights_, expected)
    np.testing.assert_array_equal(load(tmp_path / "map").fit(frame).weights_, expected)
    with pytest.raises(ValueError, match=r"init\[X.columns\]"):
        SOM(init=frame[:100][list("cba")]).fit(frame)


def test_clusters_are_connected_and_anomalies_stand_out():
    X, y = make_blobs(600, centers=8 * np.eye(4), random_state=0)
    som = SOM().fit(X)
    clusters = som.cluster_nodes(4)
    assert adjusted_rand_score(y, clusters.ravel()[som.predict(X)]) > 0.98
    assert all(ndimage.label(clusters == k, np.ones((3, 3)))[1] == 1 for k in range(4))
    assert som.quantization_errors([[-8, 0, 0, 0]])[0] > som.quantization_errors(X).max()


BAD_SETTINGS = [
    *({"radius": value} for value in (0, -1, np.nan, np.inf, "2")),
    *({"shape": value} for value in (5, (0, 3), (2.5, 3), (2, 2, 2), "ab")),
    *({"init": value} for value in ("random", None, np.zeros((3, 3)), np.full((100, 3), np.nan))),
    *({"device": value} for value in ("gpu", "cuda:99", "meta", None)),
    {"final_radius": 0},
    {"final_radius": 3, "radius": 2},
    {"learning_rate": 1.5},
    {"final_learning_rate": 0.9},
    {"n_epochs": 0},
    {"schedule_length": 0.5},
    {"n_jobs": 0},
    {"random_state": -1},
    {"topology": "hex"},
    {"toroidal": "no"},
    {"method": "onlin"},
    {"metric": "chebyshev"},
    {"neighbourhood": "gausian"},
    {"missing": True},
]


@pytest.mark.parametrize("settings", BAD_SETTINGS, ids=lambda settings: str(settings)[:40])
def test_a_bad_setting_is_named(X, settings):
    som = SOM(**settings)
    with pytest.raises(ValueError, match=next(iter(settings))):
        som.fit(X)
    with pytest.raises(NotFittedError):
        som.predict(X)


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({"shape": (3, 4), "topology": "hexagonal", "toroidal": True}, [[1]], "even number"),
        ({"shape": (10**6, 10**6)}, [[1]], r"1,000,000 × 1,000,000 map .* needs about .* GB"),
        ({"metric": "cosine"}, [[1, 1], [0, 0]], "Row 1 of X is all zeros"),
        ({"metric": "cosine", "missing": "skip"}, [[1, 1]], "cosine"),
        ({"missing": "skip"}, [[np.nan, np.nan]], "X is all NaN"),
        ({"missing": "skip"}, [[1, np.nan], [np.inf, 1]], "infinity in row 1, column 0"),
        ({}, np.array([["2020-01-01"]], dtype="M8[D]"), "dates"),
        ({}, [[1.5, date(2020, 1, 1)]], "dates"),
        ({}, [[1.5, np.datetime64("2020")]], "dates"),
        ({}, np.array([[1.5, pd.Timestamp("2020")]]), "dates"),
        ({}, pd.DataFrame({"size": [1, 2], "town": ["Ely", "Rye"]}), "town"),
        ({}, pd.DataFrame({"size": [1], "day": pd.to_datetime(["2020-01-01"])}), "day"),
    ],
)
def test_what_cannot_be_mapped_is_refused(settings, table, message):
    with pytest.raises(ValueError, match=message):
        SOM(**settings).fit(table)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [0, 0], [1], [[1, 1]]])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        SOM().fit([[0], [1]], sample_weight=weights)


@both_methods
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
def test_one_bad_value_in_the_last_block_loses_nothing(X, method, value):
    som = SOM(shape=(3, 3), method=method, n_jobs=2, random_state=0).fit(X)
    before, spoilt = deepcopy(vars(som)), np.tile(X, (60, 1))
    spoilt[-1, 2] = value
    calls = [som.fit, som.partial_fit, som.predict, som.transform, som.topographic_error]
    for call in calls:
        with pytest.raises(ValueError, match="in row 35999, column 2"):
            call(spoilt)
    with pytest.raises(ValueError, match="column 1"):
        som.fit(pd.DataFrame(spoilt[:, 1:], columns=["other", "features"]))
    np.testing.assert_equal(vars(som), before)


@both_methods
def test_an_interrupt_loses_nothing(X, method, monkeypatch):
    som = SOM(method=method, random_state=0).fit(X)
    before, record = deepcopy(vars(som)), TrainingState.record

    def interrupted(*arguments):
        record(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingState, "record", interrupted)
    for call in (som.fit, som.partial_fit):
        with pytest.raises(KeyboardInterrupt):
            call(X + 1)
    np.testing.assert_equal(vars(som), before)


def test_partial_fit_refuses_another_shape_and_an_overflow(X):
    som = SOM().fit(X.astype(np.float32))
    with pytest.raises(ValueError, match="too large for float32"):
        som.partial_fit(X * 1e60)
    with pytest.raises(ValueError, match=r"shape was \(10, 10\)"):
        som.set_params(shape=(4, 25)).partial_fit(X)


def test_a_result_too_large_for_memory_is_refused():
    som = SOM(shape=(100, 100), n_epochs=1).fit([[0], [1]])
    with pytest.raises(ValueError, match="1,000,000,000 × 10,000 needs about 80,000"):
        som.transform(np.broadcast_to(0.0, (10**9, 1)))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_methods
def test_no_array_grows_with_the_rows_or_the_square_of_the_nodes(method):
    X = np.random.default_rng(0).normal(size=(400_000, 2)).astype(np.float32)

    def use(shape, rows):
        som = SOM(shape=shape, method=method, n_epochs=1, n_jobs=1, random_state=0).fit(rows)
        som.quantization_error(rows), som.topographic_error(rows), som.hits(rows), som.u_matrix()

    # Compiling takes memory too, and a table of few rows would not compile the search for many.
    use((3, 3), X[:50_000])
    assert peak_bytes(lambda: use((3, 3), X)) < 1.5 * peak_bytes(lambda: use((3, 3), X[:50_000]))
    for shape in [(150, 150), (1, 22_500), (22_500, 1)]:
        assert peak_bytes(lambda shape=shape: use(shape, X[:20])) < 2000 * 22_500


@both_methods
def test_nothing_of_the_callers_is_changed(X, method):
    init, row_weights = X[:9].copy(), np.arange(600.0)
    given = deepcopy([X, init, row_weights, np.random.get_state()])  # noqa: NPY002
    for settings in ({"init": init, "metric": "cosine"}, {"init": "pca"}, {"init": "sample"}):
        som = SOM(shape=(3, 3), method=method, random_state=0, **settings)
        som.fit(X, sample_weight=row_weights)
        som.transform(X), som.impute(X) if som.metric == "euclidean" else som.predict(X)
    np.testing.assert_equal([X, init, row_weights, np.random.get_state()], given)  # noqa: NPY002


def test_overlapping_calls_give_blas_its_threads_back():
    """In a process of its own: a limit set here by the main thread would hide the fault."""
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info
from somlearn import SOM

X = np.random.default_rng(0).normal(size=(20_000, 8))
som, before = SOM(n_epochs=1), threadpool_info()
expected = som.fit(X).predict(X)
with ThreadPoolExecutor(4) as pool:
    assert all(np.array_equal(each, expected) for each in pool.map(som.predict, [X] * 40))
assert threadpool_info() == before
"""
    two = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], env=two, check=True)


def test_every_core_is_used_where_blas_cannot_be_seen(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api=[]))
    monkeypatch.setattr(threads, "cpu_count", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count() == 6
    assert SOM(shape=(1, 2)).fit_predict([[0], [1]]).tolist() == [0, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert threads.thread_count() == 3


def test_a_progress_bar_shows_only_on_request(X, capsys):
    SOM().fit(X)
    assert capsys.readouterr() == ("", "")
    SOM(verbose=True).fit(X)
    assert "6000/6000" in capsys.readouterr().err


def test_imports_stay_light():
    code = (
        "import sys, somlearn.som.rule, somlearn.som.quality; print('numba' in sys.modules);"
        "from somlearn.som import *; print({'torch', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\nset()\n"


@both_methods
def test_a_torus_learns_two_angles_without_a_tear(method):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (2000, 2))
    X = np.hstack([np.cos(angles), np.sin(angles)])
    assert SOM(toroidal=True, method=method, random_state=0).fit(X).topographic_error(X) < 0.02
