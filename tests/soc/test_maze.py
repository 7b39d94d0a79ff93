import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from somlearn import SOC, Maze
from somlearn.soc import maze as plain
from somlearn.soc.engine.mazes import MAX_SIDE

TEXT = "G..#.\n.#...\n....G"


def outcome(maze, start, action):
    maze.reset(options={"start": start})
    position, reward, arrived, _, _ = maze.step(action)
    return position.tolist(), reward, arrived


@pytest.mark.parametrize(
    ("name", "optimum"), [("somlearn/EmptyRoom-v0", 616 / 100), ("somlearn/OneWall-v0", 757 / 92)]
)
@pytest.mark.filterwarnings("error")
def test_the_papers_mazes_are_registered_environments(name, optimum):
    maze = gymnasium.make(name, render_mode="rgb_array").unwrapped
    check_env(maze)
    assert maze.optimal_steps() == pytest.approx(optimum)
    assert gymnasium.make(name).spec.max_episode_steps == 500


def test_a_registered_maze_is_learnt_as_the_bare_one_is():
    made, bare = gymnasium.make("somlearn/OneWall-v0"), Maze.one_wall()
    one, other = (SOC(random_state=0).learn(env, n_trials=5).fitness_ for env in (made, bare))
    assert np.array_equal(one, other)


@pytest.mark.parametrize("name", ["somlearn/EmptyRoom-v0", "somlearn/OneWall-v0"])
@pytest.mark.parametrize(("mode", "kind"), [("rgb_array_list", np.ndarray), ("ansi_list", str)])
@pytest.mark.filterwarnings("error")
def test_a_registered_maze_collects_its_frames(name, mode, kind):
    env = gymnasium.make(name, render_mode=mode)
    env.reset(seed=0)
    env.step(np.zeros(2))
    assert [type(frame) for frame in env.render()] == [kind] * 2


@pytest.mark.parametrize(
    ("limits", "length"),
    [
        ({}, 500),
        ({"max_episode_steps": 1000}, 1000),
        ({"max_episode_steps": 20}, 20),
        ({"max_steps": 1000}, 1000),
        ({"max_steps": 30, "max_episode_steps": 1000}, 30),
        ({"max_steps": 1000, "max_episode_steps": 30}, 30),
    ],
    ids=str,
)
def test_a_registered_maze_ends_its_trials_where_it_is_told(limits, length):
    made = gymnasium.make("somlearn/OneWall-v0", **limits)
    vector = gymnasium.make_vec("somlearn/OneWall-v0", **limits)
    for env in made, gymnasium.make(made.spec), vector.envs[0]:
        env.reset(options={"start": (1, 1)})
        assert [env.step(np.zeros(2))[3] for _ in range(length)].index(True) == length - 1
    assert SOC(random_state=0).learn(made, n_trials=20).history_["steps"].max() == length


def test_the_environment_follows_the_chapters_rules():
    maze, walks = Maze(TEXT), np.random.default_rng(0).uniform(-1.5, 1.5, (50, 30, 2))
    rewards = set()
    for seed, walk in enumerate(walks):
        position = plain.random_start(TEXT, np.random.default_rng(seed))
        np.testing.assert_equal(maze.reset(seed=seed)[0], position)
        for action in walk:
            position, reward, arrived = plain.move(TEXT, position, action)
            np.testing.assert_equal(maze.step(action)[:3], (position, reward, arrived))
            rewards.add(reward)
    assert rewards == {1000, -20, -10}


def test_registering_loads_no_numba():
    code = (
        "import sys, gymnasium, somlearn.soc;"
        "print('somlearn/OneWall-v0' in gymnasium.registry, 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "True",
        "False",
    ]


def test_a_maze_may_be_oblong_with_several_goals():
    maze = Maze.from_text(TEXT)
    check_env(maze, skip_render_check=True)
    assert maze.observation_space.high.tolist() == [5, 3]
    assert maze.optimal_steps() == pytest.approx((6 + 5 + 8) / 13)  # row by row
    assert outcome(maze, (0.5, 1.5), (0, 1)) == ([0.5, 2.5], 1000, True)
    assert outcome(maze, (3.5, 0.5), (1, 0)) == ([4.5, 0.5], 1000, True)
    assert pickle.loads(pickle.dumps(maze)).text == TEXT


@pytest.mark.parametrize(
    ("settings", "start", "action", "end", "reward"),
    [
        ({}, (1, 1), (0.5, -0.25), (1.5, 0.75), -10),
        ({}, (1, 1), (7, 7), (2, 2), -10),
        ({}, (0.25, 5), (-1, 1), (0, 6), -10),
        ({}, (9.5, 9.5), (1, 1), (10, 10), 1000),
        ({}, (3.5, 5), (1, 1), (3.5, 5), -20),
        ({}, (np.nextafter(4, 0), 5), (1, 0), (4, 5), -20),
        ({}, (3.75, 2.75), (1, -1), (4.75, 1.75), -10),
        ({"collision": "segment"}, (3.75, 2.75), (1, -1), (3.75, 2.75), -20),
        ({"collision": "segment"}, (4.75, 1.75), (-1, 1), (4.75, 1.75), -20),
        ({"collision": "segment"}, (3.25, 2.25), (1, -1), (4.25, 1.25), -10),
        ({"step_limit": "euclidean"}, (1, 1), (3, 4), (1.6, 1.8), -10),
        ({"step_limit": "euclidean"}, (1, 1), (0.3, 0.4), (1.3, 1.4), -10),
    ],
)
def test_moves(settings, start, action, end, reward):
    got = outcome(Maze.one_wall(**settings), start, action)
    assert got == (pytest.approx(end), reward, reward == 1000)


def test_segment_collision_agrees_with_walking_the_segment():
    text = "...G\n.#..\n..#.\n...."
    maze, rng = Maze(text, collision="segment"), np.random.default_rng(0)
    wall = np.array([list(row) for row in text.split()])[::-1] == "#"
    for seed in range(1000):
        start, action = maze.reset(seed=seed)[0], rng.uniform(-1, 1, 2)
        x, y = np.linspace(start, (start + action).clip(0, 4), 4000).astype(int).clip(0, 3).T
        assert (maze.step(action)[1] == -20) == wall[y, x].any()


@given(st.integers(0, 2**32), st.lists(st.tuples(st.floats(-3, 3), st.floats(-3, 3)), max_size=30))
def test_the_agent_stays_on_the_floor(seed, actions):
    maze = Maze(TEXT)
    before = maze.reset(seed=seed)[0]
    for action in actions:
        position = maze.step(action)[0]
        assert position in maze.observation_space
        assert np.floor(position).tolist() not in ([3, 2], [1, 1])
        assert np.abs(position - before).max() <= 1 + 1e-12
        before = position


def test_starts_cover_all_but_the_walls_evenly():
    maze = Maze(TEXT)
    maze.reset(seed=0)
    x, y = np.transpose([maze.reset()[0] for _ in range(6500)])
    counts = np.histogram2d(y, x, bins=[range(4), range(6)])[0]
    assert counts[2, 3] == counts[1, 1] == 0
    assert np.sort(counts, axis=None)[2:] == pytest.approx(500, rel=0.15)


def test_a_trial_is_truncated_after_500_steps_unless_it_arrives():
    maze = Maze.empty_room()
    maze.reset(options={"start": (1, 1)})
    assert [maze.step((0, 0))[3] for _ in range(500)] == [False] * 499 + [True]
    maze = Maze(".G", max_steps=1)
    maze.reset()
    assert maze.step((1, 0))[2:4] == (True, False)


def test_rendering_shows_the_agent_in_its_place():
    text, image = Maze(TEXT, render_mode="ansi"), Maze(TEXT, render_mode="rgb_array")
    for maze in (text, image):
        maze.reset(options={"start": (1.5, 0.5)})
    assert text.render() == "G..#.\n.#...\n.A..G"
    red = image.render()[40::80, 40::80, 0]
    assert red.tolist() == [
        [0, 255, 255, 150, 255],
        [255, 150, 255, 255, 255],
        [255, 0, 255, 255, 0],
    ]


@pytest.mark.parametrize(
    "text",
    [
        TEXT + "\n",
        "\ufeff" + TEXT.replace("\n", "\r\n") + "\r\n",
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "\r\r\n"),
        "\n\n    " + TEXT.replace("\n", " \t\n    ") + "\xa0\n\n",
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    path = tmp_path / "my maze é.txt"
    path.write_bytes(text.encode())
    assert Maze.from_file(path).text == Maze.from_text(text).text == TEXT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n..G\n...\n..", "ragged: line 4 has 2 squares, but line 2 has 3"),
        ("..G\n\n.g.", "Line 3, square 2: unknown character 'g'"),
        ("# G", "Line 1, square 2: unknown character ' '"),
        ("\nG..\n.##\n.#.", "Line 4, square 3: the goal cannot be reached"),
        ("...", "no goal"),
        (" \n", "empty"),
        ("G" * (MAX_SIDE + 1), "limit is 500"),
        ("G\n" * (MAX_SIDE + 1), "limit is 500"),
        (b"..G", "must be a string"),
        ("mazes/mine.txt", "from_file"),
    ],
    ids=range(10),
)
def test_a_bad_maze_is_named_with_its_line(text, message):
    with pytest.raises(ValueError, match=message):
        Maze.from_text(text)


def test_a_gap_between_corners_is_open_only_to_end_point_collision():
    assert Maze("#G\n.#").optimal_steps() == 1
    with pytest.raises(ValueError, match="cannot be reached"):
        Maze("#G\n.#", collision="segment")


def test_the_widest_maze_is_accepted():
    assert Maze("G" + "." * (MAX_SIDE - 1)).optimal_steps() == (sum(range(MAX_SIDE)) + 1) / MAX_SIDE


@pytest.mark.parametrize(
    ("content", "message"),
    [(TEXT.encode("utf-16"), "not UTF-8"), (b"..G\r\n..", "line 2"), (b"." * 3_000_000, "large")],
    ids=["utf-16", "ragged", "large"],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.txt.*{message}"):
        Maze.from_file(tmp_path / "bad.txt")


def test_bad_calls_are_refused_and_move_nothing():
    with pytest.raises(ValueError, match="Did you mean 'segment'"):
        Maze.one_wall(collision="segmnet")
    with pytest.raises(ValueError, match="max_steps"):
        Maze.one_wall(max_steps=0)
    maze = Maze.one_wall()
    with pytest.raises(gymnasium.error.ResetNeeded):
        maze.step((0, 0))
    maze.reset(options={"start": (1, 1)})
    for action in [(np.nan, 0), (1, 2, 3), 1, "up", None]:
        with pytest.raises(ValueError, match="2 finite numbers"):
            maze.step(action)
    for start in [(4.5, 5), (-1, 0), (0, 11)]:
        with pytest.raises(ValueError, match="outside the maze or in a wall"):
            maze.reset(options={"start": start})
    assert maze.step((0, 0))[0].tolist() == [1, 1]
