import attrs
import numpy as np
import pytest

import samples
from hedgerow_core import Column, Forest, HedgerowError, Rows
from hedgerow_plugins.growers.smooth.basis import Basis, allocate
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.gram import denoise_gram
from hedgerow_plugins.growers.smooth.marginal import Marginal, denoise
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.smooth.prior import ShapePrior
from hedgerow_plugins.growers.smooth.proposals import Proposals
from hedgerow_plugins.growers.smooth.shapes import find_shapes
from hedgerow_plugins.growers.smooth.statistics import Residuals, ShapeSums
from hedgerow_plugins.growers.smooth.terms import TermPrior
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.questions.log import Log
from hedgerow_plugins.statistics.counts import SIZES
from hedgerow_plugins.summaries.target import _sure_sizes, summarize_number
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.predictor import AdditiveModel

COLUMNS = (
    Column("number", min=-5, max=5),
    Column("count", min=0, max=100, integer=True),
    Column("flag", min=0, max=1, integer=True),
    Column("constant", min=2, max=2),
    Column("few", "category", categories=tuple("abcde")),
    Column("many", "category", categories=tuple(range(300))),
    Column("one", "category", categories=("a",)),
)
MARGINALS = [Marginal.guess(column).refined() for column in COLUMNS]
GRID = Grid.of([marginal.edges for marginal in MARGINALS])


def some_rows(rng, count=2000):
    features = np.stack([rng.uniform(*column.bounds, count) for column in COLUMNS], axis=1)
    features[:, 1:] = features[:, 1:].round()
    features[rng.random(features.shape) < 0.1] = np.nan
    return Rows(features.astype(np.float32), np.zeros(count), np.arange(count, dtype=np.uint64))


def some_model(rng, outputs):
    model = BinnedModel.after(Forest(np.zeros(outputs)), GRID)
    model = attrs.evolve(model, curves=rng.integers(3, size=model.curves.shape) / 2, shift=rng.normal(size=outputs))
    proposals, trees = Proposals(model, MARGINALS, rng), []
    for _ in range(30):
        tree = ObliviousTree.root(GRID, outputs)
        for _ in range(3):
            candidates = proposals.draw(tree, 1, 3)
            tree = tree.deeper(candidates.features[0], candidates.groups[0] > rng.integers(3))
        trees.append(attrs.evolve(tree, values=rng.normal(size=(8, outputs))))
    return attrs.evolve(model, trees=tuple(trees))


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("depth", [None, 3])
def test_the_converted_trees_predict_what_the_model_did(outputs, depth):
    rng = np.random.default_rng(outputs)
    model, rows = some_model(rng, outputs), some_rows(rng)
    forest = Forest(model.start.base, tuple(to_trees(model, COLUMNS, depth)))
    assert AdditiveModel(forest, Squared()).margins(rows.features) == pytest.approx(model.margins(rows))


def test_what_rows_keep_of_one_model_never_shows_in_another():
    rng = np.random.default_rng(0)
    model, rows = some_model(rng, 1), some_rows(rng)
    fewer, other = attrs.evolve(model, trees=model.trees[:3]), attrs.evolve(model, curves=-model.curves)
    for each in (fewer, model, fewer, other, model):
        assert np.array_equal(each.margins(rows), each.margins(rows.take(slice(None))))


def test_a_model_that_does_not_fit_its_grid_is_refused():
    rng = np.random.default_rng(0)
    model = some_model(rng, 1)
    stray = attrs.evolve(model.trees[0], features=np.array([0, 1, len(COLUMNS)]))
    for damaged in (attrs.evolve(model, curves=model.curves[:-1]), attrs.evolve(model, trees=(stray,))):
        with pytest.raises(HedgerowError, match="grid"):
            damaged.margins(some_rows(rng))


@pytest.mark.parametrize("marginal", MARGINALS, ids=lambda marginal: marginal.column.name)
def test_shapes_are_centred_and_uncorrelated(marginal):
    values = find_shapes(marginal).values
    assert marginal.mass @ values == pytest.approx(0, abs=0.03)
    assert values.T @ (marginal.mass[:, None] * values) == pytest.approx(np.eye(values.shape[1]), abs=0.12)


def test_a_numbers_likeliest_shape_is_a_trend():
    shapes = find_shapes(MARGINALS[0])
    assert abs(np.corrcoef(shapes.values[:-1, shapes.variances.argmax()], MARGINALS[0].middles)[0, 1]) > 0.9


def test_a_weak_signal_goes_to_few_shapes_and_then_to_the_feature_that_shows_an_effect():
    shapes = [find_shapes(MARGINALS[0])] * 2
    prior, half = ShapePrior(shapes, 1.0, 1), len(shapes[0].variances)
    assert np.count_nonzero(allocate(prior.variances, 1.0)) == 2
    assert np.count_nonzero(allocate(prior.variances, 1e6)) > half
    basis = Basis.of(prior.variances, prior.variances, np.array([2 * half]), np.eye(1))
    prior.observe(basis, np.r_[np.sqrt(shapes[0].variances), np.zeros(half + 1)][:, None], np.full(2 * half + 1, 1e3))
    prior.revise()
    parts = allocate(prior.variances, 100.0)
    assert parts[:half].sum() > 9 * parts[half:-1].sum()


def test_a_basis_is_uncorrelated_over_the_users_and_independent_under_the_prior():
    rng = np.random.default_rng(0)
    variances, joint, gram = rng.uniform(0.1, 2, 7), np.array([4, 1, 6]), np.cov(rng.normal(size=(3, 9)))
    basis = Basis.of(variances, variances, joint, gram)
    assert basis.components.T @ gram @ basis.components == pytest.approx(np.eye(3))
    prior = basis.inverse * variances[joint] @ basis.inverse.T
    assert prior == pytest.approx(np.diag(np.diag(prior)))
    assert basis.to_shapes(basis.from_shapes(np.eye(7))) == pytest.approx(np.eye(7))


def test_the_difference_of_near_copies_keeps_its_prior_when_neither_has_shown_an_effect():
    def variances(correlation):
        return Basis.of(
            np.full(2, 1e-4), np.ones(2), np.arange(2), correlation + (1 - correlation) * np.eye(2)
        ).variances

    assert variances(0.99)[0] > 0.5 and variances(0.99)[1] < 1e-3 and variances(0.5).max() < 1e-3


def test_a_near_copy_is_expected_to_bend_less():
    shapes = [find_shapes(MARGINALS[0])] * 2
    prior, half = ShapePrior(shapes, 1.0, 1), len(shapes[0].variances)
    prior.straighten(np.array([half - 1, 2 * half - 1]), np.array([10.0, 1.0]), 2.0)
    copy, alone = prior.variances[:-1].reshape(2, -1)
    assert copy[-1] == alone[-1] and (copy[:-1] < alone[:-1] / 10).all()


@pytest.mark.parametrize(
    ("labels", "found", "order"),
    [
        ("never seldom often mostly always", False, [0, 1, 2, 3, 4]),
        ("0-4 10-19 20-39 5-9 over40", True, [0, 2, 3, 1, 4]),
        ("-1 -2 0 1,000+ 500-999", False, [1, 0, 2, 4, 3]),
        ("6months 1year 2years 3years 5years", False, [0, 1, 2, 3, 4]),
        ("never seldom often mostly always", True, None),
        ("east middle North south west", False, None),
    ],
)
def test_the_likeliest_shape_of_categories_follows_their_order_if_they_have_one(labels, found, order):
    column = Column("c", "category", categories=tuple(labels.split()), found=found)
    marginal = attrs.evolve(Marginal.guess(column), mass=np.array([0.03, 0.49, 0.31, 0.11, 0.06, 0.0]))
    likeness = abs(np.corrcoef(find_shapes(marginal).values[:-1, -1], order or range(5))[0, 1])
    assert likeness > 0.95 if order else likeness < 0.5


def test_leaves_keep_an_interaction_and_lose_the_noise_of_idle_questions():
    rng, prior, leaves = np.random.default_rng(0), TermPrior(5, 4.0), np.arange(32)
    weights, precisions = np.full(32, 1 / 32), np.full((32, 1), 25.0)
    for size in (0.5, 0.0):  # what the first tree found does not let the second follow its noise
        truth = size * np.where((leaves >> 4) == (leaves & 1), 1, -1)[:, None]
        posterior = prior.update(precisions, precisions * (truth + rng.normal(0, 0.2, (32, 1))), weights)
        assert np.sqrt(np.mean((posterior.means - truth) ** 2)) < 0.1  # half the noise
        assert size == 0 or posterior.relevance[[0, 4]].min() > 20 * posterior.relevance[1:4].max()


def test_a_denoised_gram_matrix_is_positive_and_closer_to_the_truth():
    truth, noise = 0.2 * np.eye(20) + 0.8, np.random.default_rng(0).normal(0, 0.2 * 2**0.5, (20, 20))
    noisy = truth + (noise + noise.T) / 2
    denoised = denoise_gram(noisy, 0.2)
    assert np.linalg.eigvalsh(noisy)[0] < 0 < np.linalg.eigvalsh(denoised)[0]
    assert np.linalg.norm(denoised - truth) < 0.6 * np.linalg.norm(noisy - truth)


def test_denoised_counts_are_closer_to_the_truth():
    truth = np.r_[0.8, np.full(19, 0.2 / 19)]
    noisy = truth + np.random.default_rng(0).normal(0, 0.05, (50, 20))
    denoised = denoise(noisy, 0.05, np.full(20, 0.05), smooth=False)
    assert denoised.min() > 0 and np.abs(denoised - truth).mean() < np.abs(noisy - truth).mean() / 2


def test_a_run_of_empty_bins_is_seen_better_than_each_alone():
    truth = np.r_[np.full(4, 0.25), np.zeros(16)]
    noisy = truth + np.random.default_rng(0).normal(0, 0.08, (200, 20))
    alone, together = (denoise(noisy, 0.08, np.full(20, 0.05), smooth)[:, 4:].sum(1).mean() for smooth in (False, True))
    assert together < 0.85 * alone


@pytest.mark.parametrize("rows", [1, 7, 500])
def test_one_user_moves_the_shape_sums_by_no_more_than_the_noise_is_scaled_to(rows):
    rng, grid = np.random.default_rng(rows), Grid.of([np.arange(-4.0, 5)] * 3)
    codes = tuple(rng.integers(-40_000, 40_000, (4, cells)) for cells in grid.cells)
    joint = rng.integers(-40_000, 40_000, (5, sum(grid.cells)))
    sums = ShapeSums(Residuals(BinnedModel.after(Forest(np.zeros(1)), grid), Squared(), 0.01, 5.0), codes, joint, 2.0)
    features, target = rng.normal(size=(rows + 1, 3)), rng.uniform(1, 10, rows + 1)

    def answer(count):
        store, setting = samples.holding(features[:count], target[:count], np.minimum(np.arange(count), 1))
        with store as opened:
            population, _ = samples.population(opened, setting)
            answer = population.ask(sums, 1.0)
            return answer.total, answer.sigma / population.noise_multiplier(1.0)

    # Both answers have the same seeded noise.
    (without, _), (with_user, bound) = answer(1), answer(rows + 1)
    assert 0.5 * bound < np.linalg.norm(with_user - without) <= bound


def test_the_census_finds_a_target_within_loose_bounds():
    target = np.random.default_rng(0).normal(3, 0.02, 20_000)
    store, setting = samples.holding(np.zeros(len(target)), target)
    with store as opened:
        summary = summarize_number(samples.population(opened, setting)[0], 0.02)
    assert summary.mean == pytest.approx(3, abs=0.01) and summary.spread == pytest.approx(0.016, rel=0.5)


def test_noise_is_rarely_taken_for_users_with_many_rows():
    noise = np.random.default_rng(0).normal(0, 1000, (500, len(SIZES))).astype(np.int64)
    assert np.mean([_sure_sizes(each, 1000.0)[SIZES > 10].any() for each in noise]) < 0.01


def test_log_questions_grow_by_a_constant_factor():
    assert Log().generate(1, 1000, 2) == pytest.approx([10, 100])
    assert Log().generate(-1000, -1, 2) == pytest.approx([-100, -10])
    assert Log().generate(3, 3, 2) == []


def test_log_questions_gather_on_both_sides_of_zero():
    questions = np.array(Log().generate(-100, 100, 20))
    assert len(questions) == 20 and (np.diff(questions) > 0).all() and questions == pytest.approx(-questions[::-1])
    assert np.count_nonzero(np.abs(questions) < 1) >= 10
    assert 0 < Log().generate(0, 100, 10)[0] < 0.1
