"""Both agents, in mazes and in any other environment."""

import pickle
import signal
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Text
from gymnasium.wrappers import (
    RecordEpisodeStatistics,
    TimeLimit,
    TransformObservation,
    TransformReward,
)
from sklearn.base import clone
from test_soc import assert_same

from somlearn import SOC, Maze, load, soc
from somlearn.lab.agents import MOVED_GAP, frozen_score
from somlearn.soc.engine.mazes import random_text


def papers(**settings):
    """The paper's SOC, with a map so small that it learns in a few steps."""
    small = {"shape": (2, 2), "n_best": 2, "n_novel": 4, "experience_per_individual": 3}
    return SOC(**small | {"greedy": True, "escape_walls": True} | settings)


both_kinds = pytest.mark.parametrize("kind", [SOC.adaptive, papers])


class Guess(gymnasium.Env):
    """One step: the reward is 1 if the action tells the sign of the observation."""

    observation_space = Box(-1e6, 1e6, (1, 1))

    def __init__(self, action_space, ending=(True, False)):
        self.action_space, self.ending = action_space, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.float32([[self.np_random.choice([-5e5, 5e5])]])
        return self.seen, {}

    def step(self, action):
        assert action in self.action_space
        return self.seen, float((np.mean(action) > 4) == (self.seen.item() > 0)), *self.ending, {}


@pytest.mark.parametrize(
    "actions", [Discrete(2, start=4), Box(0, 8, (1, 2)), Box(4, 5, (1,), int)], ids=str
)
@both_kinds
def test_it_learns_in_the_environments_own_units(actions, kind):
    agent = kind(random_state=0).learn(Guess(actions), n_steps=1000)
    assert (
        frozen_score(agent, Guess(actions)) == 1 and len(agent.history_) == agent.n_steps_ == 1000
    )


@both_kinds
def test_only_termination_ends_the_future(kind):
    near = 0.01 if kind is papers else 0.03  # with a memory, the two cells share a little
    envs = Guess(Discrete(2, start=4)), Guess(Discrete(2, start=4), ending=(False, True))
    agents = [kind(discount=0.5, random_state=0).learn(env, n_steps=3000) for env in envs]
    assert [agent.fitness_.max() for agent in agents] == pytest.approx([1, 2], abs=near)


@both_kinds
def test_it_goes_on_mid_action_after_saving_and_acting(kind, tmp_path):
    env, agent = gymnasium.make("Pendulum-v1"), kind(action_repeat=7, random_state=0)
    agent.learn(env, n_steps=333).act([1, 0, 0])
    agent.save(tmp_path / "agent")
    loaded = load(tmp_path / "agent").learn(env, n_steps=667)
    assert_same(loaded, clone(agent).learn(gymnasium.make("Pendulum-v1"), n_steps=1000))
    assert loaded.history_.steps.tolist() == [200] * 5 and loaded.state_.n_choices == 5 * 29


@pytest.mark.parametrize("use", [lambda env: env.reset(), lambda env: env.step([0.0])])
def test_a_trial_is_dropped_if_the_environment_was_used_since(use):
    env = gymnasium.make("Pendulum-v1")
    agent = SOC.adaptive(random_state=0).learn(env, n_steps=150)
    use(env)
    assert agent.learn(env, n_trials=1).n_steps_ == 350


class Corridor(gymnasium.Env):
    """Ten steps to the end, whatever the actions. It draws nothing, and has no time limit."""

    observation_space, action_space = Box(0, 10, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.float32([0]), {}

    def step(self, action):
        assert self.place < 10, "stepped past the end"
        self.place += 1
        return np.float32([self.place]), -1.0, self.place == 10, False, {}


WRAPPERS = {
    "bare": lambda env: env,
    "made": lambda env: gymnasium.make(EnvSpec("Mine-v0", lambda: env)),
    "statistics": RecordEpisodeStatistics,
    "lambda": lambda env: TransformReward(env, lambda reward: reward),
    "time limit": lambda env: TimeLimit(env, 50),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("n_played", [0, 3, 10])
@pytest.mark.filterwarnings("error")
def test_a_trial_is_dropped_after_the_user_has_played(wrapper, inside, n_played):
    env = WRAPPERS[wrapper](Corridor())
    agent, played = SOC(random_state=0).learn(env, n_steps=4), env.unwrapped if inside else env
    played.reset()
    for _ in range(n_played):
        played.step(0)
    assert agent.learn(env, n_trials=1).n_steps_ == 14
    assert agent.history_["steps"].tolist() == [10]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.filterwarnings("error")
def test_a_trial_goes_on_if_the_user_only_looked(wrapper):
    env, agent = WRAPPERS[wrapper](Corridor()), SOC(random_state=0)
    for _ in range(25):
        agent.learn(env, n_steps=1)
        print(env.spec, env.action_space.sample())  # each changes something that is not state
    assert_same(agent, clone(agent).learn(Corridor(), n_steps=25))


@pytest.mark.filterwarnings("error")
def test_an_environment_that_cannot_be_hashed_needs_a_time_limit_to_go_on():
    env = Corridor()
    env.lock = threading.Lock()
    agent = SOC(random_state=0).learn(env, n_steps=4)
    with pytest.warns(UserWarning, match="cannot tell.*TimeLimit") as caught:
        assert agent.learn(env, n_trials=1).n_steps_ == 14
    assert caught[0].filename == __file__
    env = TimeLimit(env, 50)
    assert clone(agent).learn(env, n_steps=4).learn(env, n_trials=1).n_steps_ == 10


def strict_generator(seed):
    assert seed < 2**32, "The seed is too large"
    return np.random.default_rng(seed)


class Seeded(Corridor):
    """It keeps its seeds, and hands each to `make_generator`."""

    def __init__(self, make_generator):
        self.make_generator, self.seeds = make_generator, []

    def reset(self, *, seed=None, options=None):
        self.np_random = self.make_generator(seed)
        self.seeds.append(seed)
        return super().reset()


@pytest.mark.parametrize(
    ("make_generator", "bits"),
    [
        (np.random.default_rng, 62),
        (np.random.RandomState, 31),
        (strict_generator, 31),
        (lambda seed: np.random.default_rng(np.int32(seed)), 31),
    ],
)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_seeds_are_as_long_as_the_environment_can_take(make_generator, bits, wrapper):
    env = WRAPPERS[wrapper](Seeded(make_generator))
    agent = SOC(random_state=0).learn(env, n_steps=95).learn(env, n_steps=105)
    seeds = env.unwrapped.seeds
    assert len(set(seeds)) == 20 and max(seeds).bit_length() == bits
    assert_same(agent, clone(agent).learn(Corridor(), n_steps=200))


def test_another_error_in_reset_is_not_taken_for_a_refused_seed():
    errors = [ValueError("the level is missing")]

    def fail_once(seed):
        if errors:
            raise errors.pop()

    with pytest.raises(ValueError, match="level is missing"):
        SOC().learn(Seeded(fail_once), n_steps=1)


def test_a_wrapped_maze_is_really_stepped():
    env = TransformReward(Maze("G"), lambda reward: 3.0)
    assert SOC().learn(env, n_trials=2).history_.reward.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda step: (step[0] * np.nan, *step[1:]), ValueError, "observation must be 3 finite"),
        (lambda step: (step[0], np.inf, *step[2:]), ValueError, "reward must be 1 finite"),
        (lambda step: signal.raise_signal(signal.SIGINT) or step, KeyboardInterrupt, None),
    ],
)
# The paper's map would have moved towards the observation before the step that failed.
@pytest.mark.parametrize("kind", [SOC.adaptive, partial(papers, map_rate=0)])
def test_a_fault_is_named_and_keeps_what_was_learnt(fault, error, message, kind):
    class Faulty(gymnasium.Wrapper):
        def step(self, action):
            step = super().step(action)
            return fault(step) if self.env._elapsed_steps == 100 else step

    agent, previous = (
        kind(random_state=0),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with pytest.raises(error, match=message):
        agent.learn(Faulty(gymnasium.make("Pendulum-v1")), n_steps=500)
    signal.signal(signal.SIGINT, previous)
    assert agent.n_steps_ == (99 if message else 100)
    assert_same(agent, clone(agent).learn(gymnasium.make("Pendulum-v1"), n_steps=agent.n_steps_))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (TransformObservation(Maze("G"), str, Text(99)), "Tuple or Dict of them; got Text"),
        (TransformObservation(Maze("G"), len, Discrete(5000)), "Each value .* counts as a feature"),
        (Guess(MultiDiscrete([2, 2])), "got MultiDiscrete"),
        (Guess(Box(-np.inf, np.inf)), "bounded Box"),
        (gymnasium.make_vec("CartPole-v1"), "one Gymnasium environment"),
        (gymnasium.make("MountainCar-v0"), "other observations or actions"),
    ],
)
def test_other_spaces_are_refused(env, message):
    with pytest.raises(ValueError, match=message):
        SOC().learn(Maze("G"), n_steps=1).learn(env, n_steps=1)


@pytest.mark.parametrize(
    "maze", [Maze.one_wall(), Maze(random_text(100)), Maze("G....#..\n.......G")]
)
def test_the_frozen_policy_is_near_the_fewest_moves(maze):
    agent = SOC.adaptive(random_state=100).learn(maze, n_steps=50_000)
    assert frozen_score(agent, maze) < 1.2 * maze.optimal_steps()


@pytest.mark.parametrize(("kind", "noise"), [(SOC.adaptive, 0), (papers, 0), (papers, 0.01)])
def test_a_wall_cannot_hold_it(kind, noise):
    maze = Maze(".#G\n...", noise=noise, max_steps=2000)
    agent = kind(shape=(2, 2), random_state=0).learn(maze, n_steps=1000)
    agent.actions_[:] = (0, 1)  # every action it knows leads into the border or the wall
    assert (
        frozen_score(agent, maze) < 1000 < frozen_score(agent.set_params(escape_walls=False), maze)
    )


def test_walls_change_and_it_recovers():
    maze = Maze.one_wall()
    agent = SOC.adaptive(memory=10_000, random_state=100).learn(maze, n_steps=30_000)
    maze.reset(options={"start": (4.4, 0.5)})
    maze.change_walls(MOVED_GAP)
    assert maze.step((0, 0))[0].tolist() == [3.5, 0.5]
    with pytest.raises(ValueError, match="10 wide and 10 high"):
        maze.change_walls("G")
    lost = frozen_score(agent, maze)
    assert frozen_score(agent.learn(maze, n_steps=30_000), maze) < 1.2 * maze.optimal_steps() < lost


def test_noise_blurs_the_observation_and_not_the_position():
    maze = Maze.empty_room(noise=0.5)
    maze.reset(seed=0, options={"start": (5, 0)})
    seen = np.array([maze.step((0, 0))[0] for _ in range(400)])
    assert (seen[:, 0].mean(), seen[:, 0].std()) == pytest.approx((5, 0.5), abs=0.06)
    assert seen[:, 1].min() == 0


@pytest.mark.parametrize("make", [Maze.one_wall, lambda: gymnasium.make("MountainCar-v0")])
@pytest.mark.parametrize("kind", [SOC, SOC.adaptive])
def test_plots_draw_and_change_nothing(make, kind):
    agent = kind(random_state=0).learn(make(), n_steps=2000)
    before = pickle.dumps(agent)
    for plot in soc.plot_policy, soc.plot_fitness, soc.plot_map, soc.plot_trajectory:
        ax = plot(agent, make())
        assert ax.has_data() and ax.get_xlabel() and ax.get_title()
    film = soc.animate_learning(agent, make(), n_steps=200, n_frames=2)
    assert film.to_jshtml().count("data:image/png") == 2
    assert [each.n_steps_ for each in film.new_frame_seq()] == [2, 200]
    assert pickle.dumps(agent) == before


def test_a_map_of_three_features_cannot_be_drawn():
    env = gymnasium.make("Pendulum-v1")
    with pytest.raises(ValueError, match="two bounded features"):
        soc.plot_map(SOC().learn(env, n_steps=1), env)
