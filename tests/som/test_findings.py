"""What a TableMap says of a table is true and useful: its clusters, anomalies, drift and levels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import adjusted_rand_score

from somlearn import TableMap, load
from somlearn.som.tables.estimator import survey_rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(rows, **settings):
    return TableMap(random_state=0, **settings).fit(pd.DataFrame(rows))


def test_the_order_of_rows_and_columns_changes_nothing(rng):
    traits = rng.normal(size=(300, 3)).repeat(3, axis=1)
    rows = pd.DataFrame(np.round(traits + rng.normal(size=traits.shape))).add_prefix("q")
    rows = rows.mask(rng.random(rows.shape) < 0.02).assign(home=rng.choice([*"abc"], 300))
    shuffled = rows.sample(frac=1, random_state=1).iloc[:, ::-1]
    first, second = (fitted(each, n_clusters=4).annotate(rows) for each in (rows, shuffled))
    pd.testing.assert_frame_equal(first, second)


def test_skewed_amounts_fall_into_segments_and_keep_their_means(rng):
    visits = 1 + np.floor(rng.lognormal(0, 1.2, 600))
    rows = pd.DataFrame({"visits": visits, "spend": visits * rng.lognormal(3, 0.9, 600)})
    table = fitted(rows)
    assert (
        table.profile_["count"].max() < 480 and abs(pd.DataFrame(table.encode(rows)).skew()[1]) < 1
    )
    assert np.allclose(table.profile_.spend, rows.spend.groupby(table.labels_).mean())
    empty = table.nodes_.query("count == 0")
    assert len(empty) and empty.spend.between(rows.spend.min(), rows.spend.max()).all()


@pytest.mark.parametrize("n_clusters", ["auto", 2])
def test_a_few_twins_do_not_replace_the_segments(rng, n_clusters):
    answers = np.round(rng.normal(3.5, 1.2, (600, 20)) + 0.5 * rng.normal(size=(600, 1))).clip(1, 6)
    answers[:10] = np.resize([1, 6], 20)
    table = fitted(answers, n_clusters=n_clusters)
    assert table.profile_["count"].max() < 480
    assert n_clusters == 2 or table.profile_["count"][table.labels_[0]] == 10


def test_linked_rings_are_clear_and_hold_for_new_rows_and_nodes(rng):
    angle, ring = rng.uniform(0, 2 * np.pi, 1200), np.arange(1200) % 2
    rows = np.column_stack([np.cos(angle) + ring, np.sin(angle) * ring, np.sin(angle) * (1 - ring)])
    rows += rng.normal(0, 0.08, rows.shape)
    table = fitted(rows[:600])
    assert adjusted_rand_score(ring, table.predict(rows)) > 0.95
    assert table.strength_ == "clear" and table.stability_ > 0.95


def test_coin_flips_split_no_segment(rng):
    kind = np.arange(300) % 3
    rows = pd.DataFrame(
        rng.normal(size=(300, 3)) + np.array([[0, 0, 6], [4, 7, 2], [8, 2, 0]])[kind]
    )
    rows = rows.assign(sex=rng.choice(["F", "M"], 300), newsletter=rng.choice(["yes", "no"], 300))
    assert adjusted_rand_score(kind, fitted(rows).labels_) > 0.95


@pytest.mark.parametrize(("draw", "width"), [("normal", 4), ("uniform", 1), ("exponential", 3)])
def test_noise_has_no_groups_and_a_node_has_the_cluster_of_most_of_its_rows(rng, draw, width):
    rows = getattr(rng, draw)(size=(300, width))
    table = fitted(rows, shape=(3, 4))
    assert table.strength_ == "none" and "No real groups" in table.to_html(None, rows).text
    hits = pd.crosstab(table.annotate(rows).node, table.labels_)
    assert (hits > 0).sum(axis=1).max() > 1
    assert (table.node_clusters_.ravel()[hits.index] == hits.idxmax(axis=1)).all()


def test_anomalies_may_keep_company_but_a_segment_is_none(rng):
    rows = pd.DataFrame(rng.normal(size=(700, 4)))
    rows.iloc[:12, :2] += 12
    rows.iloc[600:, 2:] += 12
    found = fitted(rows).annotate(rows)
    assert found.score[:12].min() > found.score[12:].max() and found.anomaly[:12].all()
    assert set(found.cause[:12]) <= {0, 1} and found.anomaly[600:].mean() < 0.25


def test_a_broken_relation_and_a_misspelt_level_are_odd_and_blamed(rng):
    rows = pd.DataFrame(rng.normal(180, 50, (800, 12))).add_prefix("x")
    rows = rows.assign(charge=0.17 * rows.x0, home=rng.choice(["owner", "rent", "parents"], 800))
    rows.loc[:15, "charge"] *= 1.4
    rows.loc[16:18, "home"] = "onwer"
    rows.loc[400:499, "x0"] = np.nan
    table = fitted(rows)
    found = table.annotate(rows)
    assert found.anomaly.equals(found.score > table.threshold_) and found.anomaly[:19].all()
    assert set(found.cause[:16]) <= {"x0", "charge"} and set(found.cause[16:19]) == {"home"}
    assert found.anomaly[400:500].mean() < 0.15
    unseen = table.annotate(rows[50:100].assign(home="boat"))
    assert unseen.anomaly.all() and set(unseen.cause) == {"home"}


def every_kind(rng, n, month=1):
    return pd.DataFrame(
        {
            "amount": rng.normal(50, 10, n),
            "skewed": rng.lognormal(0, 1.5, n),
            "items": rng.poisson(2, n),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.random(n)),
            "member": rng.random(n) < 0.3,
            "shop": "shop " + rng.integers(0, 200, n).astype(str).astype(object),
            "town": "town " + rng.zipf(1.6, n).astype(str).astype(object),
            "waited": pd.to_timedelta(rng.integers(1, 90, n), "min"),
            "day": pd.Timestamp(2024, month, 1) + pd.to_timedelta(rng.integers(0, 28, n), "D"),
        }
    )


@pytest.mark.parametrize("n", [600, 5000])
def test_no_kind_of_column_raises_false_alarms_next_month(rng, n):
    table = fitted(old := every_kind(rng, n), shape=(4, 5))
    assert table.drift(old).p_value > 0.5
    assert 0.03 < table.annotate(every_kind(rng, 3000, month=3)).anomaly.mean() < 0.07
    drifts = [table.drift(every_kind(rng, m, month=3)) for m in [30, 300, 3000, 300] * 3]
    assert sum(each.p_value < 0.05 for each in drifts) <= 1

    new = every_kind(rng, 600, month=3)
    changes = {
        "amount": 1.2 * new.amount,
        "shop": new.shop.where(new.index % 4 > 0, old.shop.mode()[0]),
        "town": new.town.replace("town 1", "a new town"),
        "day": new.day - pd.Timedelta(days=70),
    }
    for name, changed in changes.items():
        drift = table.drift(new.assign(**{name: changed}))
        assert drift.p_value < 0.001 and drift.columns.index[0] == name
    typo = table.annotate(new[:1].assign(day=pd.Timestamp("2204-03-01"))).iloc[0]
    assert typo.anomaly and typo.cause == "day"


@pytest.mark.parametrize(("n_villages", "named"), [(20, "village"), (100, "(other)")])
def test_a_profile_names_no_rare_level(rng, n_villages, named):
    places = [f"city{k % 50}" for k in range(600)] + [
        f"village{k % n_villages}" for k in range(200)
    ]
    rows = {"x": rng.normal(size=801) + 10 * (np.arange(801) >= 600), "place": [*places, "city7"]}
    assert fitted(rows, n_clusters=2).profile_.place[1].startswith(named)


def test_a_new_level_is_named_beside_the_old_ones(rng):
    old = pd.DataFrame({"x": rng.normal(size=100), "job": ["freelance", "staff"] * 50})
    new = old.assign(job=["gig"] * 65 + ["freelance"] * 35)
    survey = survey_rows(fitted(old, n_clusters=1), new, test_drift=True)
    assert survey.by_cluster.table("cluster").job[0] == "gig"
    assert list(survey.old_by_cluster.totals()["job"]) == [50, 50, 0, 0]
    assert list(survey.by_cluster.totals()["job"]) == [35, 0, 65, 0]


def test_a_saved_map_has_no_value_of_a_lone_row_and_scores_alike(rng, tmp_path):
    rows = pd.DataFrame(rng.normal(size=(60, 3)), columns=["ignored", "pay", "age"])
    rows.loc[0, "pay"] = 9.37
    table = fitted(rows, n_clusters=4, weights={"ignored": 0})
    table.save(tmp_path / "map")
    found = table.annotate(rows)
    pd.testing.assert_frame_equal(load(tmp_path / "map").annotate(rows), found)
    saved = np.concatenate([each.ravel() for each in load_file(tmp_path / "map").values()])
    own = np.concatenate([rows.pay, rows.age, table.encode(rows).ravel(), found.score])
    assert np.abs(saved[:, None] - own).min() > 1e-9


def test_an_old_map_keeps_its_clusters_of_nodes_and_its_anomalies():
    saved = Path(__file__).parents[1] / "saved" / "format2"
    table, X = load(saved / "TableMap.safetensors"), np.random.RandomState(0).rand(40, 3)
    day = (900 * X[:, 1]).astype("M8[D]")
    found = table.annotate({"number": X[:, 0] ** 2, "day": day, "kind": X[:, 2] > 0.5})
    distances = np.array(json.loads((saved / "expected.json").read_text())["TableMap"][2:120:3])
    assert np.allclose(found.score, distances, atol=1e-4)
    assert list(found.anomaly) == list(distances > table.threshold_) and found.anomaly.any()
    assert (found.cluster == table.node_clusters_.ravel()[found.node]).all()
    assert table.strength_ in ("clear", "weak", "none") and np.isnan(table.stability_)
