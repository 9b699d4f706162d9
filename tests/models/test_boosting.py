"""Boosted trees against LightGBM, on codes few enough that both give each its own bin."""

import lightgbm
import numpy as np
import pytest

from gamepay_cli.models.encoding import code_counts
from gamepay_cli.models.learners.boosting import Boosting, counting_trees
from gamepay_cli.models.learners.trees import Grower, Shape, Trees, _bins, by_field, leaf


def examples(seed, step=8):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 256, (3000, 5), np.uint8) // np.uint8([step, step, 32, 64, 128])
    first, second = (codes[:, :2] * float(step) / 256).T
    return codes, first * second + (codes[:, 3] == 0) + random.normal(0, 0.3, len(codes))


@pytest.mark.parametrize("shape", [Shape(8), Shape(24, 3, 100, 0.0), Shape(31, 7, 5, 0.0)])
def test_trees_are_those_of_lightgbm(shape):
    codes, values = examples(0)
    names = "num_leaves", "max_depth", "min_data_in_leaf", "lambda_l2", "min_gain_to_split"
    theirs = dict(zip(names, vars(shape).values(), strict=True))
    theirs |= {"objective": "l2", "boost_from_average": False, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(theirs, lightgbm.Dataset(codes, values), 12)
    ones = np.ones(len(values))
    trees = Boosting(shape, 0.1, 1).fixed(codes, 0, lambda x: (values - x, ones), 12)
    assert trees.predict(codes) == pytest.approx(booster.predict(codes), abs=1e-4)


def test_each_of_many_fields_can_be_split_on():
    codes = np.random.default_rng(0).integers(1, 3, (500, 19), np.uint8)
    grower = Grower(codes, Shape(2))
    roots = [grower.grow(x - 1.5, np.ones(500), np.arange(19))[0][0, 0] for x in codes.T]
    assert roots == list(range(19))


def test_a_stored_tree_gives_the_steps_that_were_taken_where_codes_share_bins():
    codes, values = examples(1, step=1)
    grower = Grower(codes, Shape(16))
    tree, steps = grower.grow(values, np.ones(len(values)), np.array([0, 1, 3]))
    assert len(np.unique(steps)) == 16
    assert Trees.of([tree]).predict(codes).tolist() == steps.tolist()


def slow_value(tree, row):
    node = tree[0]
    while node[2] >= 0:
        node = tree[int(node[2] if row[int(node[0])] <= node[1] else node[3])]
    return np.float32(node[4])


@pytest.mark.parametrize("leaves", [2, 128, 129])
def test_small_and_large_trees_score_as_a_walk_down_each_does(leaves):
    codes, values = examples(3, step=1)
    grower = Grower(codes, Shape(leaves, depth=20, least_rows=1, penalty=0))
    grown = [grower.grow(values, np.ones(3000), np.array(x))[0] for x in ([1, 4], [0, 1, 3])]
    assert len(grown[1]) == 2 * leaves - 1
    tables = [leaf(0.5), *grown]
    expected = [sum(slow_value(tree, row) for tree in tables) for row in codes]
    trees = Trees.of(tables)
    assert trees.predict(np.tile(codes, (7, 1))).tolist() == expected * 7
    assert trees.predict_by_field(by_field(codes)).tolist() == expected
    assert trees.predict(codes[:0]).tolist() == []


@pytest.mark.parametrize(("least_gain", "nodes"), [(99, 3), (101, 1)])
def test_a_split_must_gain_enough(least_gain, nodes):
    codes, signs = np.uint8([[1], [2]] * 50), np.array([-1.0, 1.0] * 50)
    grower = Grower(codes, Shape(4, penalty=0, least_gain=least_gain))
    assert len(grower.grow(signs, np.ones(100), np.array([0]))[0]) == nodes


def test_unknown_and_common_values_have_bins_of_their_own():
    codes = np.r_[[0] * 3, [1] * 9000, np.arange(2, 256).repeat(4)].astype(np.uint8)[:, None]
    sizes = np.bincount(_bins(code_counts(codes))[0, codes[:, 0]])
    assert sizes[:2].tolist() == [3, 9000]
    assert 50 < len(sizes) <= 64 and sizes[2:].max() <= 20


def test_counting_trees_find_the_expected_counts():
    codes, _ = examples(2)
    expected = np.where(codes[:, 3] == 0, 6.0, 0.5)
    counts = np.random.default_rng(0).poisson(expected)
    found = np.exp(counting_trees(codes, counts, [1, 3], 0).predict(codes))
    assert np.median(np.abs(found / expected - 1)) < 0.12
