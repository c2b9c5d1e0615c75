"""The guarantees, by seeded simulation. A mean may fall short of its promise by three standard errors."""

import math
from statistics import NormalDist

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.discovery.registry import Registry, installed
from hedgerow_core import hookimpl

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")

BUNDLED = [plugin for plugin in installed().plugins if plugin.package == "hedgerow"]
SCORES = {plugin.name: hasattr(plugin.cls, "interval") for plugin in BUNDLED if plugin.kind == "score"}
del SCORES["survival"]  # It reads a model of a time to event, and is tested with one.
CALIBRATORS = ["marginal", "per_class", "per_group", "cluster", "class_cluster", "weighted", "neighborhood"]
PRIVATE = ["marginal", "per_class", "per_group", "cluster"]
CENTRES = np.array([[-1.0, 0], [1, 0]])
PAIRS = [
    (score, calibrator, epsilon)
    for score, numeric in SCORES.items()
    for calibrator in CALIBRATORS
    for epsilon in (math.inf, 4.0)
    if not (numeric and "class" in calibrator) and (epsilon == math.inf or calibrator in PRIVATE)
]


def draw(rng, score, rows):
    """A model that is too sure of itself on the right half, and blind to how rare class 2 is."""
    x = rng.normal(size=(rows, 2))
    right = x[:, 0] > 0
    context = {"group": right, "embedding": x}
    if SCORES[score]:
        point, spread = x[:, 1], rng.uniform(0.5, 1.5, rows)
        outputs = {"normalized": np.c_[point, spread], "cqr": np.c_[point - spread, point + spread]}.get(score, point)
        return outputs, point + (1 + 2 * right) * rng.normal(size=rows), context
    logits = 2 * rng.normal(size=(rows, 3))
    y = (logits * np.where(right, 0.3, 1.5)[:, None] + [0, 0, -1] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), y, context


def covered(predictor, outputs, y, **context):
    if predictor.classes is not None:
        return predictor.predict_set(outputs, **context)[np.arange(len(y)), y]
    low, high = predictor.predict_interval(outputs, **context).T
    return (low <= y) & (y <= high)


def assert_near(coverages, level=0.9, above=0.025):
    error = 3 * np.std(coverages) / math.sqrt(len(coverages))
    assert level - error <= np.mean(coverages) <= level + above


def normal_coverage(predictor, **options):
    return math.erf(predictor.predict_interval([0], **options)[0, 1] / math.sqrt(2))


def calibrated(errors, seed=0, epsilon=math.inf, user=None, **options):
    predictor = hedgerow.conformal("absolute", privacy={"epsilon": epsilon, "noise_seed": seed}, seed=seed, **options)
    return predictor.calibrate(np.zeros(len(errors)), errors, user=user)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(("score", "calibrator", "epsilon"), PAIRS)
def test_every_score_covers_with_every_calibrator(score, calibrator, epsilon):
    overall, parts = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = 1000 if epsilon == math.inf else 4000
        (outputs, y, context), (test, test_y, test_context) = draw(rng, score, rows), draw(rng, score, 400)
        if calibrator == "weighted":
            context["weight"], test_context["weight"] = np.ones(len(y)), np.ones(len(test_y))
        options = {"cluster": {"reference": CENTRES}, "per_group": {"groups": [False, True]}}.get(calibrator, {})
        privacy = {"epsilon": epsilon, "noise_seed": seed}
        predictor = hedgerow.conformal(score, calibrator, privacy=privacy, seed=seed, **options)
        hits = covered(predictor.calibrate(outputs, y, **context), test, test_y, **test_context)
        overall.append(hits.mean())
        part = test_y if calibrator == "per_class" else test_context["group"]
        parts.append([hits[part == each].mean() for each in np.unique(part)])
    assert_near(overall)
    if calibrator in ("per_class", "per_group", "cluster"):
        for coverages in zip(*parts, strict=True):
            assert_near(coverages, above=0.04)


def test_the_simulation_tells_conditional_coverage_from_marginal():
    rng = np.random.default_rng(0)
    (prob, y, _), (test, test_y, context) = draw(rng, "threshold", 5000), draw(rng, "threshold", 5000)
    results = (
        hedgerow.conformal("threshold", "marginal").calibrate(prob, y).evaluate(test, test_y, group=context["group"])
    )
    assert results["by_group"][True]["coverage"] < 0.85


def test_nineteen_rows_cover_exactly_as_their_rank_says():
    assert_near([normal_coverage(calibrated(normal(seed, 19))) for seed in range(400)], above=0.01)


@pytest.mark.parametrize(
    ("users", "epsilon", "most", "finite"),
    [(5000, 1, 0.905, 1), (1000, 1, 0.915, 1), (200, 1, 0.94, 0.98), (120, 1, 0.96, 0.9), (5000, 0.1, 0.92, 1)],
)
def test_private_thresholds_cover_at_every_size(users, epsilon, most, finite):
    predictors = [calibrated(normal(seed, users), seed, epsilon) for seed in range(100)]
    assert 0.9 <= np.mean([normal_coverage(each) for each in predictors]) <= most
    assert np.mean([each.thresholds([0]) < math.inf for each in predictors]) >= finite


@pytest.mark.parametrize(("users", "epsilon"), [(5, 1), (20, 1), (50, 1), (80, 1), (100, 0.1), (12, 30)])
def test_too_few_users_still_cover(users, epsilon):
    assert np.mean([normal_coverage(calibrated(normal(seed, users), seed, epsilon)) for seed in range(60)]) >= 0.9


def test_a_class_of_120_users_gets_a_threshold_beside_a_large_one():
    y, limits = np.repeat([0, 1], [2000, 120]), []
    for seed in range(100):
        prob = 1 / (1 + np.exp(3 - 2 * y - normal(seed, len(y))))
        fitted = hedgerow.conformal(privacy={"epsilon": 1, "noise_seed": seed}).calibrate(prob, y)
        limits.append(fitted.thresholds([0.5])[0, 1])
    assert np.mean(np.array(limits) < 1) >= 0.9
    coverages = [NormalDist().cdf(math.log(limit / (1 - limit)) - 1) if limit < 1 else 1 for limit in limits]
    assert 0.9 <= np.mean(coverages) <= 0.96


def test_small_alphas_and_p_values_go_as_low_as_the_users_allow():
    privacy, errors = {"epsilon": 1, "delta": 1e-7, "noise_seed": 0}, normal(0, 300_000)
    fitted = hedgerow.conformal("absolute", privacy=privacy).calibrate(0 * errors, errors)
    assert 0.6 < (1 - normal_coverage(fitted, alpha=0.0005)) / 0.0005 < 1.2
    assert fitted.p_values([0], [7]) < 50 / len(errors)


def test_smoothed_p_values_are_uniform_when_rows_are_equal():
    rng = np.random.default_rng(0)
    prob = rng.choice([0.1, 0.3, 0.8], 20_000)
    y = (rng.random(20_000) < prob).astype(int)
    values = hedgerow.conformal("threshold", "marginal", seed=0).calibrate(prob, y).p_values(prob, y, smooth=True)
    assert np.sort(values) == pytest.approx(np.linspace(0, 1, 20_000), abs=0.01)


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_private_thresholds_are_tight_at_any_scale(scale):
    ends = [calibrated(scale * normal(seed, 5000), seed, 1).predict_interval([0])[0, 1] for seed in range(30)]
    assert_near([math.erf(end / scale / math.sqrt(2)) for end in ends], above=0.012)


@pytest.mark.parametrize("epsilon", [math.inf, 1])
def test_one_calibration_serves_other_alphas(epsilon):
    predictors = [calibrated(normal(seed, 5000), seed, epsilon) for seed in range(40)]
    for alpha in 0.03, 0.3:
        assert_near([normal_coverage(each, alpha=alpha) for each in predictors], 1 - alpha, 0.03)


@pytest.mark.parametrize(("epsilon", "repeats"), [(math.inf, 1), (math.inf, 3), (2, 1)])
def test_confidence_holds_for_nearly_every_calibration_set(epsilon, repeats):
    def share(**options):
        user = None if repeats == 1 else np.arange(1000).repeat(repeats)
        errors = (normal(seed, 1000).repeat(repeats) for seed in range(100))
        coverages = np.array(
            [normal_coverage(calibrated(e, s, epsilon, user, **options)) for s, e in enumerate(errors)]
        )
        assert coverages.mean() < 0.97
        return np.mean(coverages >= 0.9)

    assert share(confidence=0.99) >= 0.97 > share()


@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_users_with_many_rows_do_not_outweigh_the_rest(epsilon):
    """Half of the users have twenty easy rows, and the others one hard row."""
    sizes, coverages = np.tile([20, 1], 1000), []
    for seed in range(20):
        errors = normal(seed, sizes.sum()) * (sizes == 1).repeat(sizes)
        predictor = calibrated(errors, seed, epsilon, np.arange(2000).repeat(sizes))
        coverages.append((1 + normal_coverage(predictor)) / 2)
    assert_near(coverages)


@pytest.mark.parametrize("calibrator", ["weighted", "neighborhood"])
def test_calibrators_that_weigh_rows_take_one_of_each_user(calibrator):
    sizes, coverages = np.tile([20, 1], 500), []
    role = "weight" if calibrator == "weighted" else "embedding"
    for seed in range(20):
        errors = normal(seed, sizes.sum()) * (sizes == 1).repeat(sizes)
        context = {role: np.ones(len(errors)), "user": np.arange(1000).repeat(sizes)}
        predictor = hedgerow.conformal("absolute", calibrator, seed=seed).calibrate(0 * errors, errors, **context)
        coverages.append((1 + normal_coverage(predictor, **{role: [1]})) / 2)
    assert_near(coverages)


@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_all_rows_of_a_user_can_be_covered_at_once(epsilon):
    user = np.arange(2000).repeat(4)
    predictors = [calibrated(normal(seed, 8000), seed, epsilon, user, cover="user") for seed in range(20)]
    assert_near([normal_coverage(predictor) ** 4 for predictor in predictors])


def shifted(calibrator, context, shift, **options):
    coverages = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x, test_x = rng.normal(size=2000), rng.normal(shift, 1, 300)
        y, test_y = (np.exp(each / 2) * rng.normal(size=len(each)) for each in (x, test_x))
        predictor = hedgerow.conformal("absolute", calibrator, seed=seed, **options).calibrate(0 * y, y, **context(x))
        coverages.append(covered(predictor, 0 * test_y, test_y, **context(test_x)).mean())
    return coverages


def test_weights_restore_coverage_under_a_shift():
    assert np.mean(shifted("marginal", lambda x: {}, 2)) < 0.7
    assert_near(shifted("weighted", lambda x: {"weight": np.exp(2 * x)}, 2), above=0.06)
    assert_near(shifted("weighted", lambda x: {"embedding": x}, 2, reference=2 + normal(99, 1000)), above=0.06)


@pytest.mark.parametrize("bandwidth", [0.005, 0.03, 0.2])
def test_neighborhoods_cover_at_small_bandwidths(bandwidth):
    assert_near(shifted("neighborhood", lambda x: {"embedding": x}, 0, bandwidth=bandwidth), above=0.1)


def test_neighborhoods_follow_the_local_noise():
    x = np.linspace(-2, 2, 4000)
    predictor = hedgerow.conformal("absolute", "neighborhood", seed=0)
    predictor.calibrate(0 * x, np.exp(x) * normal(0, 4000), embedding=x)
    quiet, loud = predictor.predict_interval([0, 0], embedding=[-1.5, 1.5])[:, 1]
    assert quiet < 1 and 4 < loud < 20


def test_class_clusters_cover_hard_classes_that_are_too_rare_alone():
    def rows(rng, count):
        y = rng.integers(60, size=count)
        prob = np.empty((count, 60))
        true = rng.uniform(0.05, 0.3, count) + 0.6 * (y >= 10)
        prob[:] = (1 - true[:, None]) / 59
        prob[np.arange(count), y] = true
        return prob, y

    hard = {"class_cluster": [], "marginal": []}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        calibration, (test, y) = rows(rng, 3000), rows(rng, 2000)
        for calibrator, coverages in hard.items():
            predictor = hedgerow.conformal("threshold", calibrator, seed=seed).calibrate(*calibration)
            coverages.append(covered(predictor, test, y)[y < 10].mean())
    assert np.mean(hard["marginal"]) < 0.5
    assert_near(hard["class_cluster"], above=0.05)


@attrs.frozen
class Surprise:
    def nonconformity(self, prob, u):
        return -np.log(prob) - 3


@attrs.frozen
class Doubt:
    def nonconformity(self, prob, u):
        return 1 - prob


class Package:
    @hookimpl
    def hedgerow_scores(self):
        return {"surprise": Surprise, "doubt": Doubt}


@pytest.mark.parametrize("calibrator", ["marginal", "per_class"])
def test_a_score_with_only_nonconformity_works_privately(calibrator):
    registry, coverages = Registry({"surprise": Package()}), []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        predictor = hedgerow.conformal(
            "surprise", calibrator, privacy={"epsilon": 4, "noise_seed": seed}, registry=registry
        )
        predictor.calibrate(*draw(rng, "threshold", 4000)[:2])
        coverages.append(covered(predictor, *draw(rng, "threshold", 1000)[:2]).mean())
    assert_near(coverages)


def test_a_score_of_unknown_range_is_tight_among_close_probabilities():
    registry, coverages = Registry({"mine": Package()}), []
    for seed in range(20):
        true = np.random.default_rng(seed).uniform(0, 0.004, 5000)
        predictor = hedgerow.conformal(
            "doubt", "marginal", privacy={"epsilon": 1, "noise_seed": seed}, registry=registry
        )
        coverages.append((predictor.calibrate(true, np.ones(5000, int)).thresholds([0.5]).item() - 0.996) / 0.004)
    assert_near(coverages, above=0.012)


@pytest.mark.parametrize("epsilon", [math.inf, 1])
def test_p_values_are_valid_and_not_idle(epsilon):
    y = normal(1000, 2000)
    values = np.array(
        [calibrated(normal(seed, 3000), seed, epsilon).p_values(0 * y, normal(seed + 99, 2000)) for seed in range(15)]
    )
    for alpha in 0.05, 0.1, 0.5:
        assert_near((values > alpha).mean(axis=1), 1 - alpha, 0.05)
