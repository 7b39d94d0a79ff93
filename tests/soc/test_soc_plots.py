import pickle
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.quiver import Quiver

from somlearn import SOC, Maze
from somlearn.soc.engine import rules as policy
from somlearn.soc.plotting import paper as plots

MAZE = Maze("#.G\n...")
BEHAVIOUR = np.arange(12.0).reshape(2, 3, 2) / 12
FITNESS = np.array([[np.nan, 2, 3], [4, 5, 6]])


def test_matrices_are_laid_out_as_the_text_is():
    agent = SOC(shape=(2, 1), n_best=1, n_novel=1, random_state=0).learn(MAZE, n_steps=1)
    agent.weights_[:, 0] = [(1.5, 0.5), (1.5, 1.5)]  # a cell for the bottom row, one for the top
    agent.state_ = replace(agent.state_, actions=np.array([(0.25, 1), (1, 0), (-1, -1)]))
    agent.members_[:, 0] = [(0, 2), (1, 2)]
    agent.fitness_[:, 0] = [(1, 7), (9, 2)]
    before = pickle.dumps(agent)
    expected = [[(np.nan, np.nan), (1, 0), (1, 0)], [(0.25, 1)] * 3]
    np.testing.assert_array_equal(policy.behaviour_matrix(agent.policy_, MAZE), expected)
    np.testing.assert_array_equal(
        policy.fitness_matrix(agent.policy_, MAZE), [[np.nan, 9, 9], [7, 7, 7]]
    )
    assert pickle.dumps(agent) == before


def test_arrows_show_the_mean_in_its_square():
    ax = plots.plot_behaviour(MAZE, [BEHAVIOUR, 0 * BEHAVIOUR])
    mean = [each for each in ax.collections if isinstance(each, Quiver)][-1]
    drawn = {(x, y): (u, v) for x, y, u, v in zip(mean.X, mean.Y, mean.U, mean.V, strict=True)}
    assert drawn[2.5, 1.5] == pytest.approx(BEHAVIOUR[0, 2] / 2)
    assert (0.5, 1.5) not in drawn


def test_fitness_shows_the_mean_and_the_spread():
    ax = plots.plot_fitness_matrix(MAZE, [FITNESS - 2, FITNESS, FITNESS + 2])
    np.testing.assert_array_equal(ax.collections[0].get_array().filled(np.nan), FITNESS[::-1])
    assert [text.get_text() for text in ax.texts] == ["±2"] * 4


def test_curves_show_the_mean_and_the_guide():
    curve, guide = plots.plot_curves([1, 2], {"SOC": [[30, 10], [50, 20]]}, guide=14).lines
    assert list(curve.get_ydata()) == [40, 15]
    assert (list(guide.get_ydata()), guide.get_linestyle()) == ([14, 14], "--")


@pytest.mark.parametrize("text", ["price_$_per_$", "$10-$20", "_first"])
def test_the_users_text_stays_text(text):
    curves = plots.plot_curves([1, 2], {text: [9, 7]}, guide={text: 6}, title=text, ylabel=text)
    others = [
        plots.plot_maze(MAZE, title=text),
        plots.plot_behaviour(MAZE, BEHAVIOUR, title=text),
        plots.plot_fitness_matrix(MAZE, FITNESS, title=text),
    ]
    labels = [curves.yaxis.label, *curves.get_legend().get_texts()]
    for ax in [curves, *others]:
        ax.figure.canvas.draw()
        labels.append(ax.title)
    assert [(each.get_text(), each.get_parse_math()) for each in labels] == [(text, False)] * 7


def test_a_matrix_of_another_maze_is_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        plots.plot_fitness_matrix(MAZE, FITNESS.T)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plots.plot_maze(MAZE, ax=ax),
        lambda ax: plots.plot_behaviour(MAZE, BEHAVIOUR, ax=ax),
        lambda ax: plots.plot_fitness_matrix(MAZE, FITNESS, ax=ax),
        lambda ax: plots.plot_curves([1, 2], {"SOC": [9, 7]}, guide={"best": 6}, log=True, ax=ax),
        plots.draw_island_model,
        plots.draw_cellular_algorithm,
        plots.draw_som_population,
        plots.draw_cycle,
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_figure_draws_on_the_given_axes_with_a_title_and_a_legend(draw):
    figure, ax = plt.subplots()
    assert draw(ax) is ax
    figure.canvas.draw()
    assert ax.get_title() and ax.get_legend().get_texts()
    assert not ax.axison or (ax.get_xlabel() and ax.get_ylabel())
    assert len(plt.get_fignums()) == 1
