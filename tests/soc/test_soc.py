import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pandas as pd
import pytest
from plain_options import PlainAgent
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from somlearn import SOC, AdaptiveSOC, Maze, load
from somlearn.soc.engine import kernels
from somlearn.soc.soc import Agent, Parameters, run_trial

LEARNT = [
    "weights_",
    "actions_",
    "members_",
    "fitness_",
    "visits_",
    "experience_",
    "n_steps_",
    "n_trials_",
]
SMALL = "..#.G\n..#..\n....."
BUSY = {"shape": (3, 7), "n_best": 2, "n_novel": 3, "experience_per_individual": 1.5}


def assert_same(one, other):
    for name in LEARNT:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    pd.testing.assert_frame_equal(one.history_, other.history_, check_exact=True)


def assert_matches(agent, plain):
    slots = [slot for cell in plain.cells for slot in cell.best + cell.novel]
    held = agent.members_ >= 0
    assert agent.weights_.reshape(plain.weights.shape).tolist() == plain.weights.tolist()
    assert agent.actions_.tolist() == [each.action.tolist() for each in plain.population]
    assert agent.members_[held].tolist() == [plain.population.index(s.classifier) for s in slots]
    assert agent.fitness_[held].tolist() == [slot.fitness for slot in slots]
    assert agent.experience_.ravel().tolist() == [cell.experience for cell in plain.cells]
    assert agent.n_steps_ == plain.n_steps


VARIANTS = [
    {"initial_weights": (2, 2)},  # every cell ties at first
    {"map_rate": 0.5},
    {"map_decay": 0.995},  # the map comes to rest within the test
    {"map_radius": 3},
    {"map_threshold": 0},
    {"shape": (1, 1), "n_best": 1, "n_novel": 1},  # too few donors
    {"experience_per_individual": 3},
    {"fitness_rate": 0.7},
    {"discount": 0.5},
    {"initial_fitness": 50},
    {"crossover_rate": 0.9},
    {"differential_weight": (0.5, 2)},
    {"alternation": "trial"},
    {"copy_keeps_fitness": True},
    {"restart_experience": False},
    {"target_source": "population"},
    {"clip_genes": False},
    {"inheritance_radius": 0},
]


@pytest.mark.parametrize(
    ("settings", "rules"),
    [(each, {}) for each in [{}, *VARIANTS]]
    + [({}, {"step_limit": "euclidean"}), ({}, {"collision": "segment"})]
    + [({}, {"noise": 0.3})],
    ids=str,
)
def test_the_compiled_loop_is_the_plain_one_step_for_step(settings, rules):
    maze, agent = Maze(SMALL, max_steps=25, **rules), SOC(**BUSY | settings, random_state=3)
    plain = PlainAgent(agent, seed=3)
    rows, rewards = [], []
    for _, (reward, ended) in zip(range(800), plain.steps(maze), strict=False):
        assert_matches(agent.learn(maze, n_steps=1), plain)
        assert agent.n_trials_ == plain.n_trials
        rewards.append(reward)
        if ended:
            micro = sum(len(cell.best + cell.novel) for cell in plain.cells)
            rows.append([len(rewards), sum(rewards), len(plain.population), micro])
            rewards = []
    assert agent.history_.to_numpy().tolist() == rows
    assert min(row[1] for row in rows) < 0 < max(row[1] for row in rows)  # both kinds of ending


@pytest.mark.parametrize(
    ("settings", "text", "n_trials"),
    [
        ({}, Maze.one_wall().text, 120),
        (BUSY | {"map_decay": 0.999}, SMALL, 200),
        (BUSY | {"shape": (1, 1), "n_best": 1, "n_novel": 1}, "..G", 50),  # too few donors
    ],
    ids=["the paper's", "busy", "tiny"],
)
def test_the_estimator_is_the_chapters_loop(settings, text, n_trials):
    agent = SOC(**settings, random_state=0).learn(Maze(text), n_trials=n_trials)
    plain = Agent(Parameters(**settings), seed=0)
    lengths = [len(run_trial(plain, text)) for _ in range(n_trials)]
    assert agent.history_["steps"].tolist() == lengths
    assert_matches(agent, plain)


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_every_setting_changes_the_result(settings):
    usual, other = (SOC(**BUSY | each, random_state=0) for each in ({}, settings))
    for agent in (usual, other):
        agent.learn(Maze(SMALL), n_steps=3000)
    assert not np.array_equal(usual.fitness_, other.fitness_)


@pytest.mark.parametrize(("maze", "most"), [(Maze.empty_room(), 6.8), (Maze.one_wall(), 14.5)])
def test_the_papers_results(maze, most):
    agents = (SOC(random_state=seed).learn(maze, n_trials=200_000) for seed in range(100, 108))
    means = pd.concat([agent.history_.tail(2000) for agent in agents]).mean()
    assert maze.optimal_steps() < means["steps"] <= most
    assert 1000 <= means["population"] <= 1150
    assert means["microclassifiers"] == 1500


def test_the_seed_decides_the_result_and_nothing_else_is_touched():
    maze = Maze.one_wall()
    start = maze.reset(seed=5)[0]
    before = pickle.dumps((maze.np_random, np.random.get_state()))  # noqa: NPY002
    agent = SOC(random_state=1).learn(maze, n_trials=300)
    assert_same(agent, clone(agent).learn(gymnasium.make("somlearn/OneWall-v0"), n_trials=300))
    assert not agent.history_.equals(SOC(random_state=2).learn(maze, n_trials=300).history_)
    assert pickle.dumps((maze.np_random, np.random.get_state())) == before  # noqa: NPY002
    assert maze.step((0, 0))[0].tolist() == start.tolist()


@pytest.mark.parametrize("alternation", ["step", "trial"])
def test_learning_goes_on_mid_trial_after_saving(alternation, tmp_path):
    agent = SOC(alternation=alternation, random_state=0).learn(Maze.one_wall(), n_trials=7)
    agent.learn(Maze.one_wall(), n_steps=20_001).act((1, 1))
    assert agent.history_["steps"].sum() < agent.n_steps_
    agent.save(tmp_path / "agent")
    loaded = load(tmp_path / "agent")
    assert all(np.array_equal(agent.act((2, 3)), loaded.act((2, 3))) for _ in range(20))
    loaded.learn(Maze.one_wall(), n_trials=1000 - loaded.n_trials_)
    assert_same(loaded, clone(agent).learn(Maze.one_wall(), n_trials=1000))


def test_an_agent_can_be_saved_before_learning_and_before_its_first_trial_ends(tmp_path):
    agent = SOC(random_state=0)
    for _ in range(3):
        agent.save(tmp_path / "agent")
        agent = load(tmp_path / "agent").learn(Maze.one_wall(), n_steps=1)
    assert agent.history_.empty
    assert list(agent.history_) == ["steps", "reward", "population", "microclassifiers"]
    assert_same(agent, clone(agent).learn(Maze.one_wall(), n_steps=3))


def test_an_unfinished_trial_is_dropped_in_another_maze():
    agent = SOC(random_state=0).learn(Maze.one_wall(), n_steps=3).learn(Maze("G"), n_trials=2)
    assert agent.history_["steps"].tolist() == [1, 1]
    assert agent.n_steps_ == 5


def test_ctrl_c_leaves_an_agent_that_goes_on_exactly():
    maze = Maze.one_wall()
    agent = SOC(random_state=0).learn(maze, n_steps=1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for delay in np.linspace(0.01, 0.1, 10):
            timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                agent.learn(maze, n_steps=10**8)
            timer.join()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert 1 < agent.n_steps_ < 10**8
    agent.learn(maze, n_steps=1000)
    assert_same(agent, clone(agent).learn(maze, n_steps=agent.n_steps_))


def test_ctrl_c_while_numba_takes_in_the_generator_does_not_crash():
    code = """if True:
        import ctypes, signal
        from somlearn import SOC, Maze

        signal.signal(signal.SIGINT, signal.default_int_handler)
        agent, cast = SOC().learn(Maze("G"), n_steps=1), ctypes.cast

        def interrupted_cast(*arguments):  # Numba calls this to find the generator's functions
            signal.raise_signal(signal.SIGINT)
            return cast(*arguments)

        ctypes.cast = interrupted_cast
        try:
            agent.learn(Maze("G"), n_steps=1)
        except KeyboardInterrupt:
            print(agent.n_steps_, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "True"]


def test_learning_works_outside_the_main_thread():
    agent = SOC(random_state=0)
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.learn, Maze(SMALL), n_trials=50).result()
    assert_same(agent, clone(agent).learn(Maze(SMALL), n_trials=50))


def test_acting_is_frozen_and_reaches_the_goal():
    maze = Maze.empty_room()
    agent, twin = (SOC(random_state=0).learn(maze, n_trials=50_000) for _ in range(2))
    steps = 0
    for seed in range(100):
        observation, ended = maze.reset(seed=seed)[0], False
        while not ended:
            observation, _, arrived, out_of_steps, _ = maze.step(agent.act(observation))
            steps, ended = steps + 1, arrived or out_of_steps
    assert steps / 100 < 1.15 * maze.optimal_steps()
    assert_same(agent.learn(maze, n_trials=100), twin.learn(maze, n_trials=100))


def test_act_takes_a_best_action_of_a_cell_with_slots_within_the_action_space():
    agent = SOC(random_state=0).learn(Maze.one_wall(), n_steps=1)
    assert {tuple(agent.act((0, 0))) for _ in range(100)} == set(map(tuple, agent.actions_[:5]))
    maze = Maze.empty_room()
    agent = SOC(clip_genes=False, random_state=0).learn(maze, n_trials=20_000)
    assert agent.actions_.max() > 1
    assert all(agent.act(maze.reset(seed=seed)[0]) in maze.action_space for seed in range(50))


def test_unclipped_genes_stay_finite():
    wild = {"clip_genes": False, "restart_experience": False, "differential_weight": (2, 2)}
    # An initial fitness above every reward keeps replacing the best, so the genes drift freely.
    agent = SOC(**BUSY, **wild, initial_fitness=2000, random_state=0)
    agent.learn(Maze("G"), n_steps=300_000)
    assert np.abs(agent.actions_).max() == 1e100


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in (SOC, AdaptiveSOC) for name in kind().get_params()]
)
@pytest.mark.parametrize("value", ["False", np.nan, (1, 2, 3), -1e13])
def test_a_bad_setting_is_named(kind, name, value):
    agent = kind(**{name: value})
    with pytest.raises(ValueError, match=name):
        agent.learn(Maze("G"), n_steps=1)
    assert vars(agent).keys() == agent.get_params().keys()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alternation": "trail"}, "Did you mean 'trial'"),
        ({"discount": 1.1}, "discount.*at most 1"),
        ({"n_best": 0}, "n_best.*at least 1"),
        ({"shape": (10, 2.5)}, "shape must be a whole number"),
        ({"differential_weight": (1, 0)}, "end of differential_weight"),
        ({"shape": (1000, 1000)}, "limit is 2,000,000"),
    ],
)
def test_a_setting_out_of_range_says_what_is_allowed(settings, message):
    with pytest.raises(ValueError, match=message):
        SOC(**settings).learn(Maze("G"), n_steps=1)


def test_settings_of_other_number_types_need_no_second_compilation():
    agent = SOC(shape=np.array([4, 4]), initial_weights=[0, 1], discount=1, n_best=np.int32(2))
    for text in ["G", "G..", "G\n.\n."]:
        agent.learn(Maze(text), n_trials=np.int64(2))
    assert len(kernels.run.signatures) == 1


def test_bad_calls_lose_nothing():
    maze, agent = Maze.one_wall(), SOC(random_state=0)
    with pytest.raises(NotFittedError, match="Call learn"):
        agent.act((1, 1))
    assert not hasattr(agent, "history_")
    agent.learn(maze, n_steps=500)
    for amounts in [{}, {"n_trials": 1, "n_steps": 1}, {"n_trials": -1}, {"n_steps": 2.5}]:
        with pytest.raises(ValueError, match=r"n_trials|n_steps"):
            agent.learn(maze, **amounts)
    with pytest.raises(ValueError, match="Gymnasium environment; got a str"):
        agent.learn(SMALL, n_steps=1)
    for observation in [(1, np.nan), (1, 2, 3), [[1, 2]], "here"]:
        with pytest.raises(ValueError, match="2 finite numbers"):
            agent.act(observation)
    agent.set_params(n_best=50)
    for call in [lambda: agent.learn(maze, n_steps=1), lambda: agent.act((1, 1))]:
        with pytest.raises(ValueError, match="cannot change"):
            call()
    agent.set_params(n_best=5).learn(maze, n_steps=500)
    assert_same(agent, clone(agent).learn(maze, n_steps=1000))
