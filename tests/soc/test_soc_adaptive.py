"""`SOC.adaptive()`: its memory of moves, and its rules."""

import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, TransformReward
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from test_soc import SMALL, assert_same

from somlearn import SOC, AdaptiveSOC, Maze, load
from somlearn.lab.agents import frozen_score
from somlearn.lab.settings import read_settings
from somlearn.lab.studies.beyond_soc import runs
from somlearn.soc import adaptive_soc, plot_policy
from somlearn.soc.engine.spaces import Spaces

SAVED = Path(__file__).parents[1] / "saved"
X = np.random.RandomState(0).rand(40, 3)


@pytest.fixture(scope="module")
def car():
    env = gymnasium.make("MountainCar-v0")
    return SOC.adaptive(random_state=100).learn(env, n_steps=30_000), env


@pytest.fixture(scope="module")
def pendulum():
    env = gymnasium.make("Pendulum-v1")
    return SOC.adaptive(random_state=0).learn(env, n_steps=1000), env


@pytest.mark.parametrize(
    ("env", "changes", "n_steps"),
    [
        (gymnasium.make("CartPole-v1"), {}, 500),
        (gymnasium.make("Pendulum-v1"), {"memory": 150, "shape": (7, 7), "n_neighbours": 3}, 500),
        (Maze(SMALL, max_steps=25, noise=0.1), {"curiosity": 1, "n_novel": 2}, 500),
        (gymnasium.make("CliffWalking-v1", max_episode_steps=40, is_slippery=True), {}, 160),
    ],
    ids=["discrete", "full", "two genes", "discrete states"],
)
def test_the_estimator_is_the_chapters_loop(env, changes, n_steps):
    env = gymnasium.wrappers.RescaleAction(env, -2.0, 2.0) if isinstance(env, Maze) else env
    parameters, returns = adaptive_soc.AdaptiveParameters(**changes), []
    plain = adaptive_soc.AdaptiveAgent(parameters, Spaces.of(env, scale=True), seed=3)
    plain.rng.random((*parameters.shape, len(plain.unit)))
    while plain.n_steps < n_steps:
        returns.append(adaptive_soc.run_trial(plain, env))
    agent = SOC.adaptive(**changes, random_state=3).learn(env, n_trials=len(returns))
    fitness = [slot.fitness for cell in plain.cells for slot in cell.best + cell.novel]
    tried = np.where(agent.visits_ > 0, agent.fitness_, -np.inf)[agent.members_ >= 0]
    np.testing.assert_allclose(agent.history_["reward"], returns)
    np.testing.assert_allclose(
        agent.rules().iloc[:, : len(plain.unit)], plain.prototypes, atol=1e-9
    )
    np.testing.assert_array_equal(agent.actions_, [each.action for each in plain.population])
    np.testing.assert_allclose(tried, fitness)


def test_it_solves_the_mountain_car_untuned(car):
    assert frozen_score(*car, every=10) > -130


def test_a_held_action_leaves_the_maze_unchanged_and_goes_on_exactly():
    maze = Maze.one_wall()
    before = pickle.dumps(maze)
    agent = SOC(action_repeat=2, random_state=0).learn(maze, n_steps=33).learn(maze, n_steps=567)
    assert pickle.dumps(maze) == before
    assert_same(agent, clone(agent).learn(maze, n_steps=600))
    for repeat in 1, 2:  # the other loop cannot go on with the trial, and starts a new one
        agent.set_params(action_repeat=repeat).learn(maze, n_steps=3)
    assert agent.n_steps_ == 606


def test_it_solves_a_maze_and_leaves_it_unchanged():
    maze = Maze.one_wall()
    maze.reset(seed=0)
    before = pickle.dumps(maze)
    agent = SOC.adaptive(random_state=100).learn(maze, n_steps=30_000)
    assert pickle.dumps(maze) == before
    assert frozen_score(agent, maze) < 1.2 * maze.optimal_steps()


def in_other_units(env, which):
    if which == "rewards":
        return TransformReward(env, lambda reward: 100 * float(reward))
    space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    return TransformObservation(env, lambda seen: np.array([1000, 1, 0.001]) * seen + 50, space)


@pytest.mark.parametrize("units", ["observations", "rewards"])
def test_units_do_not_matter(pendulum, units):
    agent, env = pendulum
    other = clone(agent).learn(in_other_units(env, units), n_steps=1000)
    factor = 100 if units == "rewards" else 1
    np.testing.assert_allclose(other.history_["reward"], factor * agent.history_["reward"])


@pytest.mark.parametrize(
    "make", [lambda: Maze(SMALL, noise=0.1), lambda: gymnasium.make("CartPole-v1")]
)
def test_where_learning_stops_makes_no_difference(make, tmp_path):
    agent, env = SOC.adaptive(memory=500, random_state=0), make()
    for n_steps in 1, 198, 2, 1000, 1, 1, 797:
        agent.learn(env, n_steps=n_steps).save(tmp_path / "agent")
        agent = load(tmp_path / "agent")
    assert_same(agent, clone(agent).learn(make(), n_steps=2000))


def test_its_size_stops_growing():
    agent, env = (
        SOC.adaptive(shape=(5, 5), memory=300, random_state=0),
        gymnasium.make("Pendulum-v1"),
    )
    sizes = [len(pickle.dumps(agent.learn(env, n_steps=n_steps))) for n_steps in (2000, 6000)]
    assert len(agent.rules()) == 25 and sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": (3, 3)},
        {"n_best": 3},
        {"experience_per_individual": 5},
        {"fitness_rate": 0.1},
        {"discount": 1},
        {"n_novel": 2},
        {"differential_weight": (0, 2)},
        {"scale_observations": False},
        {"action_repeat": 3},
        {"memory": 1},
        {"n_neighbours": 1},
        {"curiosity": 0},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_every_setting_changes_the_result(pendulum, changes):
    agent, env = pendulum
    other = clone(agent).set_params(**changes).learn(env, n_steps=1000)
    assert np.isfinite(other.fitness_).all() and not other.rules().equals(agent.rules())


@pytest.mark.parametrize(("kind", "name"), [(SOC, "memory"), (SOC.adaptive, "map_rate")])
def test_a_setting_of_the_other_agent_is_refused(kind, name):
    assert type(SOC.adaptive()) is AdaptiveSOC
    with pytest.raises(TypeError, match=name):
        kind(**{name: 1})


@pytest.mark.parametrize("kind", [SOC, SOC.adaptive])
@pytest.mark.parametrize("env", [Maze(SMALL), gymnasium.make("CartPole-v1")], ids=["maze", "pole"])
def test_the_progress_bar_counts_this_call(kind, env, capsys):
    agent = kind(random_state=0).learn(env, n_trials=2)
    assert not capsys.readouterr().err
    agent.learn(env, n_trials=3, progress=True).learn(env, n_steps=77, progress=True)
    shown = capsys.readouterr().err
    assert "3/3" in shown and "77/77" in shown


@pytest.mark.parametrize("kind", [SOC, SOC.adaptive])
def test_the_rule_that_is_named_is_the_one_that_acts(kind):
    agent = kind(greedy=True, random_state=0).learn(gymnasium.make("Pendulum-v1"), n_steps=1000)
    rules = agent.rules(["cos", "sin", "spin"])
    assert list(rules) == ["cos", "sin", "spin", "action", "value", "visits"]
    for observation in 2 * X - 1:
        rule = agent.explain(observation)
        assert rule["action"] == agent.act(observation)[0]
        assert rule.tolist() == rules.loc[rule.name].tolist()
    assert [agent.explain(each).name for each in rules.to_numpy()[:9, :3]] == list(range(9))


def test_rules_are_in_the_environments_units(pendulum, car):
    rules = pendulum[0].rules()
    np.testing.assert_allclose(rules.x0**2 + rules.x1**2, 1, rtol=1e-5)
    assert rules.action.abs().max() == 2
    assert set(car[0].rules().action) == {0, 1, 2}
    assert "action1" in SOC().learn(Maze(SMALL), n_steps=1).rules()


@pytest.mark.filterwarnings("ignore:A simplified agent")
def test_a_few_rules_keep_the_return(car, tmp_path):
    agent, env = car
    before = pickle.dumps(agent)
    small = agent.simplified(env, max_rules=12, n_trials=5, n_rounds=3)
    assert pickle.dumps(agent) == before
    assert len(small.rules()) <= 12 and len(small.rules().merge(agent.rules())) == len(
        small.rules()
    )
    assert frozen_score(small, env, every=10) > frozen_score(agent, env, every=10) - 10
    small.save(tmp_path / "small")
    assert len(load(tmp_path / "small").learn(env, n_steps=500).rules()) == len(small.rules())


@pytest.mark.filterwarnings("ignore:A simplified agent")
def test_the_papers_agent_can_be_simplified():
    agent = SOC(random_state=0).learn(maze := Maze(SMALL, max_steps=20), n_steps=5000)
    small = agent.simplified(maze, max_rules=3, n_trials=2, n_rounds=2)
    assert len(small.rules()) <= 3 and small.learn(maze, n_steps=9).n_steps_ == 9


class Bandit(gymnasium.Env):
    """Each of ten actions is the right one for a tenth of the observations."""

    observation_space = gymnasium.spaces.Box(0, 10, (), float)
    action_space = gymnasium.spaces.Discrete(10, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(0, 10)
        return self.x, {}

    def step(self, action):
        return self.x, float(action == 5 + int(self.x)), True, False, {}


def test_many_discrete_actions_are_all_found_and_one_feature_is_drawn_as_a_line():
    agent = SOC.adaptive(random_state=0).learn(Bandit(), n_steps=5000)
    x, actions = plot_policy(agent, Bandit()).lines[0].get_data()
    assert actions.tolist() == [agent.act(each) for each in x]
    assert np.mean(actions == 5 + x.astype(int)) > 0.75
    with pytest.raises(ValueError, match="a finite scalar"):
        agent.act([3.0])


def test_in_a_maze_the_arrows_turn_with_the_axes_and_names_keep_the_walls():
    maze = Maze.one_wall()
    agent = SOC.adaptive(escape_walls=False, random_state=0).learn(maze, n_steps=2000)
    arrows = plot_policy(agent, maze, features=("north", "east"), names=["east", "north"])
    arrows = arrows.collections[0]
    acted = [agent.act((y, x))[::-1] for x, y in zip(arrows.X, arrows.Y, strict=True)]
    np.testing.assert_allclose(np.c_[arrows.U, arrows.V], acted)
    plain, named = (plot_policy(agent, maze, names=each) for each in (None, ["east", "north"]))
    assert len(named.get_children()) == len(plain.get_children()) and named.get_xlabel() == "east"


def test_arrows_span_a_range_of_actions_that_overflows_its_type():
    wide = gymnasium.spaces.Box(-100, 100, (1,), np.int8)
    env = gymnasium.wrappers.TransformAction(gymnasium.make("Pendulum-v1"), lambda a: a / 50, wide)
    arrows = plot_policy(SOC.adaptive(random_state=0).learn(env, n_steps=500), env).collections[0]
    assert arrows.get_clim() == (-100, 100)
    np.testing.assert_allclose(100 * arrows.U, arrows.get_array())


def test_a_simplified_agent_warns_before_it_learns(pendulum):
    agent, env = pendulum
    small = agent.simplified(env, 5, n_trials=1, n_rounds=1)
    with pytest.warns(UserWarning, match="simplify it again"):
        small.learn(env, n_steps=10)


def test_any_two_features_can_be_drawn(pendulum):
    agent, env = pendulum
    ax = plot_policy(agent, env, features=(2, 1), at=(0.5, 9, 9), names=["cos", "$sin$", "spin"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("spin", "$sin$")
    assert not ax.yaxis.label.get_parse_math()
    arrows = ax.collections[0]
    acted = [agent.act((0.5, y, x))[0] for x, y in zip(arrows.X, arrows.Y, strict=True)]
    np.testing.assert_allclose(2 * arrows.U, acted, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent, env: agent.rules(["a", "b"]), "3 different names"),
        (lambda agent, env: agent.rules("abc"), "3 different names"),
        (lambda agent, env: agent.rules(["a", "b", "value"]), "own column 'value'"),
        (lambda agent, env: agent.explain([0, np.nan, 0]), "3 finite numbers"),
        (lambda agent, env: agent.simplified(env, max_rules=0), "max_rules"),
        (lambda agent, env: agent.simplified(Maze("G")), "other observations"),
        (lambda agent, env: plot_policy(agent, env, features=(1, 1)), "two different"),
        (lambda agent, env: plot_policy(agent, env, features=(0, 3)), "at most 2"),
        (lambda agent, env: plot_policy(agent, env, features=("x1", 1)), "two different"),
        (lambda agent, env: plot_policy(agent, env, features=("x0", "spin")), "Unknown feature"),
        (lambda agent, env: plot_policy(agent, env, at=[0]), "3 finite numbers"),
    ],
)
def test_bad_input_is_named(pendulum, call, message):
    with pytest.raises(ValueError, match=message):
        call(*pendulum)
    with pytest.raises(NotFittedError):
        call(SOC(), pendulum[1])


@pytest.mark.parametrize(("folder", "kind"), [("online", SOC), ("memory", AdaptiveSOC)])
def test_a_saved_agent_keeps_its_actions_and_goes_on(folder, kind):
    path = SAVED / "format1_agents" / folder / "agent.safetensors"
    expected, agent = json.loads(path.with_name("expected.json").read_text()), load(path)
    assert type(agent) is kind
    assert np.allclose([agent.act(2 * x - 1) for x in X], expected["actions"])
    later = load(path).learn(gymnasium.make("Pendulum-v1"), n_steps=500)
    assert later.n_steps_ == agent.n_steps_ + 500
    if kind is AdaptiveSOC:  # it still has its moves, each of which starts where the last ended
        starts, ends = agent.state_.observations[agent.state_.moves[:, :2].astype(int).T]
        assert (starts[1:] == ends[:-1]).all(axis=1).mean() > 0.95
        assert not later.rules().equals(agent.rules())
    else:  # its cells were grown, and must not be dragged along the lattice
        assert np.array_equal(later.weights_, agent.weights_)


def test_settings_by_task_of_an_earlier_release_are_passed_over(tmp_path, caplog):
    path = tmp_path / "old.ini"
    path.write_text("[profile.quick]\npendulum_seeds = 2\n[soc.pendulum]\naction_repeat = 3\n")
    assert runs(read_settings("quick", path)) == runs(read_settings("quick"))
    assert "pendulum_seeds is no longer used" in caplog.text and "[soc.pendulum]" in caplog.text


def test_values_do_not_run_away_where_steps_both_earn_and_cost():
    class Shaped(gymnasium.Wrapper):
        """Each step earns the rise in a potential, so no return is beyond its range of 200."""

        def reset(self, **options):
            seen, info = super().reset(**options)
            self.potential = 100 * float(seen[0])
            return seen, info

        def step(self, action):
            seen, _, *rest = super().step(action)
            before, self.potential = self.potential, 100 * float(seen[0])
            return seen, self.potential - before, *rest

    agent = SOC.adaptive(random_state=0).learn(Shaped(gymnasium.make("Pendulum-v1")), n_steps=3000)
    assert agent.rules().value.abs().max() < 400
