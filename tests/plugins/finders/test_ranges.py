import numpy as np
import pytest

import hedgerow
from hedgerow_core import Answer, Column, Schema
from hedgerow_plugins.finders.labels import UserEstimate
from hedgerow_plugins.finders.ranges import noisy_histograms
from samples import OFF, private

pytestmark = pytest.mark.filterwarnings("error", "ignore::hedgerow_core.HedgerowWarning")


class Simulated:
    """Users whose noisy histograms are drawn directly, so that a test can afford hundreds of searches."""

    def __init__(self, columns, seed, noise=3.73, rounds=None):
        self.columns, self.noise, self.rng = np.float32(columns), noise, np.random.default_rng(seed)
        self.schema = Schema(tuple(Column(f"x{j}") for j in range(len(columns) - 1)), Column("y"))
        self.remaining, self.rounds_left, self.trips = 1.0, rounds, 0

    def ask_all(self, questions, name, purpose):
        self.trips += 1
        return [self._answer(question, share) for question, share in questions]

    def _answer(self, question, share):
        self.remaining -= share
        sigma, counts = self.noise * (len(question.columns) / share) ** 0.5, []
        for place, values in enumerate(self.columns[list(question.columns)]):
            edges = question.grid[place]
            counts += [*np.bincount(np.searchsorted(edges, values) + np.isnan(values), minlength=len(edges) + 2)]
        return Answer(self.rng.normal(counts, sigma), 1.0, sigma)

    def search(self, columns, share=None):
        sigma = self.noise / 0.005**0.5
        users = UserEstimate(self.rng.normal(self.columns.shape[1], sigma), sigma, self.noise, True)
        return list(noisy_histograms(self, columns, users, share).values())

    def feature_ranges(self, share=None):
        return [each.feature_range() for each in self.search(range(len(self.columns) - 1), share)]

    def target_range(self):
        return self.search([len(self.columns) - 1])[0].target_range()


def kinds(users):
    """Thirteen columns, each as its real values and as it is recorded."""
    rng = np.random.default_rng(0)
    ages, draws = rng.uniform(18, 90, users), rng.random(users)
    plain = [
        ages,
        rng.integers(1978, 1994, users),
        rng.uniform(19_000, 19_700, users),
        rng.normal(0, 1, users),
        -rng.gamma(3, 20, users),
        rng.lognormal(8, 0.6, users),
        rng.uniform(1, 5, users) * 1e-20,
        rng.lognormal(60, 0.5, users),
        rng.choice([0.25, 7.5], users),
    ]
    codes = [(9_999_999, 0.1), (-999, 0.3), (np.nan, 0.5), (0, 0.5)]
    return [(each, each) for each in plain] + [(ages, np.where(draws < part, code, ages)) for code, part in codes]


def explained(values, span):
    """The part of the values' variance that 16 even bins in the range keep."""
    bins = np.searchsorted(np.linspace(*span, 17)[1:-1], values)
    return (np.bincount(bins, values) / np.bincount(bins).clip(1))[bins].var() / values.var()


@pytest.mark.parametrize(("users", "most", "least"), [(600, 0.25, 0.85), (20_000, 0.01, 0.95)])
def test_every_kind_of_column_gets_a_useful_range_for_a_small_share(users, most, least):
    real, recorded = zip(*kinds(users), strict=True)
    scores = []
    for seed in range(7):
        population = Simulated([*recorded, real[0]], seed)
        scores.append(list(map(explained, real, population.feature_ranges())))
        assert 1 - population.remaining < most
    assert np.median(scores, axis=0).min() > least and np.mean(np.less(scores, 0.5)) < 0.04


def test_noise_makes_no_phantom_range():
    values = np.random.default_rng(0).uniform(0, 100, 2000)
    spans = [span for seed in range(6) for span in Simulated([values] * 31, seed).feature_ranges()]
    spans += [Simulated([values] * 2, seed).target_range() for seed in range(120)]
    assert np.abs(spans).max() < 10_000


@pytest.mark.parametrize("values", [(0, 1), (2, 3), (1, 2), (-1.5, 40), (1, 2, 3)])
@pytest.mark.parametrize("users", [700, 3000, 20_000])
def test_the_range_of_a_few_values_holds_them_all(values, users):
    column = np.random.default_rng(0).choice(values, users, p=[0.7, 0.3] if len(values) == 2 else None).astype(float)
    for low, high in Simulated([column] * 9, 0).feature_ranges():
        assert high - low > 0.8 * np.ptp(values)


def test_a_code_that_most_users_hold_does_not_hide_the_rest():
    ages = np.random.default_rng(0).uniform(18, 90, 10_000)
    ((low, high),) = Simulated([np.where(np.arange(10_000) < 7000, 9999, ages), ages], 0).feature_ranges()
    assert low < 22 and 90 < high < 200


def test_a_far_tail_that_carries_the_mean_is_inside_the_targets_range():
    rng = np.random.default_rng(0)
    costs = np.where(np.arange(20_000) < 400, 150, 1) * rng.lognormal(5, 0.5, 20_000)
    for seed in range(5):
        low, high = Simulated([costs] * 2, seed).target_range()
        assert low == 0 and costs.clip(low, high).mean() > 0.99 * costs.mean()


def test_under_very_little_noise_a_few_amounts_among_zeros_are_found():
    costs = np.where(np.arange(100_000) < 5, 3000.0, 0.0)
    low, high = Simulated([costs] * 2, 0, noise=0.01).target_range()
    assert low == 0 and 3000 <= high < 1e7


def test_the_search_keeps_to_its_round_trips_its_share_and_the_budget():
    real, recorded = zip(*kinds(5000), strict=True)
    population = Simulated([*recorded, real[0]], 0, rounds=6)
    assert np.median(list(map(explained, real, population.feature_ranges()))) > 0.9 and population.trips == 2
    (population := Simulated([*recorded, real[0]], 0)).feature_ranges(share=0.01)
    assert 0 < 1 - population.remaining <= 0.01
    population = Simulated(np.zeros((20, 300)), 0)
    population.remaining = 0.2
    population.search(range(20))
    assert population.remaining > 0.08


def fit(table, privacy, features, **data):
    spec = {"data": {"target": "y", "features": features, **data}, "privacy": privacy, "model": {"trees": 2}}
    return hedgerow.build(spec).fit(table).schema


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
def test_rows_of_weight_zero_do_not_hide_the_values(privacy):
    rng = np.random.default_rng(0)
    weights = np.arange(10_000) % 4 == 0
    values = np.where(weights, rng.uniform(10, 20, 10_000), rng.uniform(1e5, 1e6, 10_000))
    table = {"x": values, "y": values, "w": weights * 1.0}
    schema = fit(table, privacy, {"x": "number"}, target_type="number", sample_weight="w")
    assert schema.features[0].min < 11 and 19 < schema.features[0].max < 30 and 20 <= schema.target.max < 1000


def test_an_integer_that_hardly_varies_can_still_be_split():
    rows = np.arange(1500)
    table = {"mostly": 1 + (rows < 10), "never": rows * 0, "y": rows % 2}
    mostly, never = fit(table, private(), {"mostly": "integer", "never": "integer"}, classes=[0, 1]).features
    assert mostly.min <= 1 and mostly.max >= 2 and never.min <= 0 < never.max
