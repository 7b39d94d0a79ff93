"""The map's plots show the map's numbers, in the right cells."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.text import Text
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from somlearn import SOM
from somlearn import som as api

X, y = load_iris(return_X_y=True, as_frame=True)
PLOTS = {
    "plot_u_matrix": (),
    "plot_hits": (X,),
    "plot_labels": (X, y),
    "plot_clusters": (2,),
    "plot_components": (0,),
    "plot_nodes": (np.arange(12),),
    "plot_prototypes": (),
    "plot_learning_curve": (),
    "plot_rows": (X, y),
    "plot_shares": (X, y),
    "plot_stars": (),
}


@pytest.fixture(scope="module")
def som():
    return SOM(shape=(3, 4), topology="hexagonal").fit(X)


def test_every_public_plot_is_tested():
    with_no_key = {"plot_borders", "plot_cluster_choice"}  # in test_som_options.py
    assert set(PLOTS) | with_no_key == {name for name in api.__all__ if name.startswith("plot_")}


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.filterwarnings("error")
def test_a_plot_is_labelled_and_touches_only_its_axes(som, name):
    plot, (figure, ax) = getattr(api, name), plt.subplots()
    before = dict(matplotlib.rcParams)
    assert plot(som, *PLOTS[name], ax=ax) is ax
    figure.canvas.draw()
    assert ax.get_title() and ax.get_xlabel() and ax.get_ylabel()
    assert ax.get_legend() or ax.child_axes[0].get_ylabel()
    assert dict(matplotlib.rcParams) == before and len(plt.get_fignums()) == 1
    with pytest.raises(NotFittedError):
        plot(SOM(), *PLOTS[name])


@pytest.mark.parametrize(("topology", "n_sides"), [("rectangular", 4), ("hexagonal", 6)])
def test_cells_are_regular_and_in_their_places(topology, n_sides):
    som = SOM(shape=(3, 4), topology=topology).fit(X)
    ax = api.plot_u_matrix(som)
    ax.figure.canvas.draw()
    cells = ax.collections[0]
    np.testing.assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    corners = cells.get_paths()[6].vertices
    np.testing.assert_allclose(corners[:-1].mean(axis=0), [2.5 if n_sides == 6 else 2, 1])
    sides = np.linalg.norm(np.diff(ax.transData.transform(corners), axis=0), axis=1)
    np.testing.assert_allclose(sides, np.full(n_sides, sides[0]))


def test_component_planes_go_by_name_or_number(som):
    assert [ax.get_title() for ax in api.plot_components(som)] == list(X.columns)
    ax = api.plot_components(som, "petal width (cm)")
    np.testing.assert_array_equal(ax.collections[0].get_array(), som.weights_[..., 3].ravel())
    with pytest.raises(ValueError, match="Did you mean 'petal width"):
        api.plot_components(som, "petal widht")
    with pytest.raises(ValueError, match="must hold 2 axes"):
        api.plot_components(som, [0, 1], ax=ax)


def test_a_cell_has_the_colour_of_its_commonest_label():
    rows = [[0], [0], [0], [0], [0], [10]]
    som = SOM(shape=(1, 3), init=[[0], [5], [10]], radius=0.01).fit(rows)
    ax = api.plot_labels(som, rows, pd.Series(["a", "b", "b", None, None, "a"]))
    legend = ax.get_legend()
    colours = {
        text.get_text(): patch.get_facecolor()
        for text, patch in zip(legend.get_texts(), legend.get_patches(), strict=True)
    }
    expected = [colours["b"], to_rgba("white"), colours["a"]]
    np.testing.assert_array_equal(ax.collections[0].get_facecolor(), expected)


def drawn(ax):
    return np.ma.filled(ax.collections[0].get_array(), np.nan)


def test_pandas_values_are_drawn_at_the_nodes_that_their_labels_name(som):
    few = X[:60]
    table = pd.DataFrame(som.positions(few), columns=["row", "column"])
    table["node"], hits = som.predict(few), som.hits(few).ravel()
    assert not hits.all()
    by_place = table.groupby(["row", "column"]).size()
    for counts in [
        table["node"].value_counts(),
        table["node"].astype("Int64").value_counts(),
        table[["node"]].value_counts(),
        table.groupby("node")[["row"]].count(),
        by_place[::-1],
        by_place.to_frame(),
        by_place.unstack().iloc[::-1, ::-1],
    ]:
        expected = np.where(hits, hits, np.nan)
        np.testing.assert_array_equal(drawn(api.plot_nodes(som, counts)), expected)


@pytest.mark.parametrize("index", [[0, 12], [-1, 0], ["a", "b"], [1, 1], [0.5, 1]])
def test_labels_that_are_not_nodes_are_refused(som, index):
    with pytest.raises(ValueError, match="must be node numbers"):
        api.plot_nodes(som, pd.Series([1, 2], index))


def test_labels_are_matched_to_rows_by_index(som):
    def colours(rows, labels):
        return api.plot_labels(som, rows, labels).collections[0].get_facecolor()

    np.testing.assert_array_equal(colours(X, y[::-1]), colours(X, y.to_numpy()))
    np.testing.assert_array_equal(colours(X[::-2], y), colours(X[::-2], y.to_numpy()[::-2]))


@pytest.mark.parametrize("text", ["price_$_per_$", "$10-$20", "_first"])
def test_users_text_is_drawn_as_written(text):
    frame = X.set_axis([text, *"abc"], axis=1)
    som = SOM(shape=(3, 4)).fit(frame)
    many = [text] * 140 + list("abcdefghij")  # More classes than colours, so cells are written on.
    for ax in [
        api.plot_components(som, text),
        api.plot_nodes(som, np.arange(12), label=text),
        api.plot_labels(som, frame, [text] * 150),
        api.plot_labels(som, frame, many),
    ]:
        ax.figure.canvas.draw()
        shown = [each for each in ax.figure.findobj(Text) if text in each.get_text()]
        assert shown and not any(each.get_parse_math() for each in shown)


def test_prototypes_are_tiled_in_place():
    som = SOM(shape=(2, 3)).fit(np.random.default_rng(0).normal(size=(50, 8)))
    mosaic = api.plot_prototypes(som, (2, 4)).images[0].get_array()
    np.testing.assert_allclose(mosaic[3:5, 10:14].ravel(), som.weights_[1, 2], rtol=1e-6)
    with pytest.raises(ValueError, match="Give image_shape"):
        api.plot_prototypes(som)
