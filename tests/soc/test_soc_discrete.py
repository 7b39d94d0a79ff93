"""Worlds whose states can be counted, the table as a policy, and `score`."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from gymnasium.wrappers import TimeLimit, TransformObservation
from sklearn.base import clone
from test_soc import assert_same

from somlearn import SOC, Maze, load
from somlearn.lab.agents import frozen_score
from somlearn.soc import plot_map, plot_policy


class Grid(gymnasium.Env):
    """Nine states as coordinates, with a hole in the middle and the goal in the far corner."""

    observation_space, action_space = Box(0, 2, (2,)), Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.at = (0, 0)
        return np.float32(self.at), {}

    def step(self, action):
        self.at = tuple(np.clip(np.add(self.at, [(0, 1), (1, 0), (0, -1), (-1, 0)][action]), 0, 2))
        won = self.at == (2, 2)
        return np.float32(self.at), float(won), won or self.at == (1, 1), False, {}


class Corridor(gymnasium.Env):
    """The only reward is 50 steps from the start."""

    observation_space, action_space = Discrete(51), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = max(self.at + (1 if action else -1), 0)
        return self.at, float(self.at == 50), self.at == 50, False, {}


GRID_AS = {
    "Box": (Grid.observation_space, lambda x, y: np.float32([x, y])),
    "Discrete": (Discrete(9, start=-3), lambda x, y: 3 * x + y - 3),
    "MultiDiscrete": (MultiDiscrete([3, 3], start=[1, 0]), lambda x, y: np.array([x + 1, y])),
    "MultiBinary": (MultiBinary((2, 2)), lambda x, y: np.int8([divmod(x, 2), divmod(y, 2)])),
    "Tuple": (Tuple([Discrete(3), Discrete(3)]), lambda x, y: (x, y)),
    "Dict": (
        Dict([("y", Tuple([Discrete(3)])), ("x", Box(0, 2))]),
        lambda x, y: {"x": np.float32([x]), "y": (y,)},
    ),
}


def grid(kind):
    space, show = GRID_AS[kind]
    return TransformObservation(TimeLimit(Grid(), 50), lambda at: show(*at.astype(int)), space)


def act_by_the_table(rules, scale, features):
    prototypes = rules.iloc[:, : len(scale)].to_numpy()
    distances = (((prototypes - features) / scale) ** 2).sum(axis=1)
    return rules["action"].iloc[distances.argmin()]


@pytest.mark.parametrize("kind", GRID_AS)
def test_it_solves_a_grid_of_nine_states_in_any_space_and_goes_on_after_saving(kind, tmp_path):
    agent = SOC.adaptive(random_state=0).learn(env := grid(kind), n_steps=177)
    agent.save(tmp_path / "agent")
    agent = load(tmp_path / "agent").learn(env, n_steps=1323)
    assert_same(agent, clone(agent).learn(grid(kind), n_steps=1500))
    assert agent.score(env, 1) == agent.simplified(env, n_trials=1, n_rounds=2).score(env, 1) == 1
    assert SOC().learn(env, n_steps=9).act(env.reset()[0]) in env.action_space


def test_it_takes_the_shortest_way_along_the_cliff_and_knows_its_value():
    env = gymnasium.make("CliffWalking-v1", max_episode_steps=200)
    agent = SOC.adaptive(random_state=0).learn(env, n_steps=3000)
    assert agent.score(env, 1) == frozen_score(agent, env) == -13
    assert sorted(agent.rules().observation) == list(range(37))
    assert agent.explain(36)["value"] == pytest.approx(-sum(0.99 ** np.arange(13)), abs=0.01)


def test_it_finds_a_lone_reward_at_the_end_of_a_corridor():
    env = TimeLimit(Corridor(), 200)
    assert SOC.adaptive(random_state=0).learn(env, n_steps=5000).score(env, 1) == 1


def test_a_discrete_value_is_a_name():
    lake, names = gymnasium.make("FrozenLake-v1"), np.random.default_rng(0).permutation(16)
    renamed = TransformObservation(lake, lambda state: names[state], Discrete(16))
    one, other = (
        SOC.adaptive(random_state=0).learn(env, n_steps=1000).rules() for env in (lake, renamed)
    )
    assert names[one.observation].tolist() == other.observation.tolist()
    assert one.action.equals(other.action) and np.allclose(one.value, other.value)


def test_more_states_than_cells_share_the_cells():
    agent = SOC.adaptive(shape=(2, 3), memory=100, random_state=0)
    assert len(agent.learn(gymnasium.make("Blackjack-v1"), n_steps=300).rules()) == 6
    assert len(agent.state_.observations) <= 200 and np.isfinite(agent.fitness_).all()


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"])
def test_a_few_lines_over_the_table_act_as_the_agent_does(name):
    agent = SOC.adaptive(random_state=0).learn(env := gymnasium.make(name), n_steps=600)
    rules, space = agent.rules(), env.observation_space
    space.seed(0)
    for seen in [env.reset(seed=i)[0] if i % 2 else space.sample() for i in range(200)]:
        assert act_by_the_table(rules, agent.scale_, flatten(space, seen)) == agent.act(seen)


@pytest.mark.parametrize(
    ("name", "n_trials", "deviation"), [("FrozenLake-v1", 150, 0.5), ("Blackjack-v1", 1500, 1)]
)
def test_the_score_is_near_the_expected_return_and_changes_nothing(name, n_trials, deviation):
    agent = SOC.adaptive(random_state=0).learn(env := gymnasium.make(name), n_steps=1000)
    before, score = pickle.dumps(agent), agent.score(env, n_trials)
    assert pickle.dumps(agent) == before
    assert score == pytest.approx(frozen_score(agent, env), abs=3 * deviation / n_trials**0.5)
    assert agent.score(env, 20, seed=1) == agent.score(env, 20, seed=1)


@pytest.mark.parametrize(
    ("kind", "returned", "message"),
    [
        (Grid, np.float32([0, 0]), "reset must return a pair"),
        (Corridor, 0, "reset must return a pair.* It returned 0"),
        (Corridor, (0, 0), "reset must return a pair"),
        (Grid, (0.0, {}), "not a bare number"),
        (Corridor, (51, {}), r"must be in Discrete\(51\); got 51"),
    ],
)
def test_a_wrong_reset_is_named(kind, returned, message):
    env = kind()
    env.reset = lambda seed: returned
    with pytest.raises(ValueError, match=message):
        SOC.adaptive().learn(env, n_steps=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent, env: agent.act((0, -1)), "must be in Tuple"),
        (lambda agent, env: agent.act((0.5, 1)), "must be in Tuple"),
        (lambda agent, env: agent.score(env, 0), "n_trials"),
        (lambda agent, env: agent.score(Maze("G")), "other observations"),
        (lambda agent, env: agent.learn(grid("MultiDiscrete"), 1), "other observations"),
        (plot_policy, "rules"),
        (plot_map, "two bounded features"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(SOC.adaptive().learn(env := grid("Tuple"), n_steps=1), env)
