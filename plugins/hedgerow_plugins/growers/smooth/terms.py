"""A prior on an oblivious tree's leaves, under which most of its questions may turn out not to matter.

The leaves are a sum of terms, one for each set of questions: the product of their centred answers. This is a
functional analysis of variance. Noise falls on all terms alike, while an interaction lies in a few.
"""

import functools

import attrs
import numpy as np

from hedgerow_core import Bools, Floats
from hedgerow_plugins.growers.smooth.marginal import normalised

_MOST_TERMS = 128  # those of the fewest questions
_SCALES = np.geomspace(0.0007, 0.3, 10)  # what a term's standard deviation may be, in margin scales
# At first its logarithm is normal. The curves hold the single questions already, so pairs promise most.
_USUAL_SCALE, _PER_QUESTION, _WIDTH = 0.006, 0.6, 1.2
_PRIOR_TERMS = 10.0  # that guess counts as this many terms
_RAREST = 0.02  # of the users, on either side of a question
_PASSES = 3
_WIDENING = 1.5  # later trees average a leaf's noise away, so its step may be larger than if it were the last


@attrs.frozen(eq=False)
class LeafPosterior:
    means: Floats  # (leaves, outputs)
    variances: Floats
    relevance: Floats  # for each question, the variance of the margins in its terms with others
    noise: float  # the error variance of a typical term


class TermPrior:
    """Each term has its own scale, drawn from a distribution that those of as many questions share across the trees.

    Both are inferred (empirical Bayes), as in automatic relevance determination (MacKay 1994).
    """

    def __init__(self, depth: int, margin_scale: float) -> None:
        self._answers, self._terms = _answers_and_terms(depth)
        self._orders, self._options = self._terms.sum(axis=1), (_SCALES * margin_scale) ** 2
        usual = _USUAL_SCALE * _PER_QUESTION ** np.abs(np.arange(depth + 1) - 2)
        self._counts = _PRIOR_TERMS * normalised(-0.5 * (np.log(_SCALES / usual[:, None]) / _WIDTH) ** 2)

    @property
    def variance(self) -> float:
        """Of a leaf's value in the next tree."""
        return float((self._chances @ self._options).sum())

    @property
    def _chances(self) -> Floats:
        return np.asarray((self._counts / self._counts.sum(axis=1, keepdims=True))[self._orders])

    def update(self, precisions: Floats, sums: Floats, weights: Floats) -> LeafPosterior:
        """Take in the leaves' (leaves, outputs) measured values, as `precisions` and `sums` of values times those.

        `weights` are the leaves' shares of the users.
        """
        right = np.clip(weights @ self._answers, _RAREST, 1 - _RAREST)
        centred = (self._answers - right) / np.sqrt(right * (1 - right))
        design = np.ones((len(centred), len(self._terms)))
        for question, members in zip(centred.T, self._terms.T, strict=True):
            design[:, members] *= question[:, None]
        information = np.array([(design.T * each) @ design for each in precisions.T])
        variances = self._infer_variances(information, measured := sums.T @ design)
        means, covariances = _posterior(information, measured, _WIDENING * variances)
        explained = np.square(means).sum(axis=0) * (weights @ design**2) * (self._orders > 1)
        return LeafPosterior(
            design @ means.T,
            np.array([(design @ each * design).sum(axis=1) for each in covariances]).T,
            explained @ self._terms,
            float(np.median(np.einsum("ktt->t", covariances))),
        )

    def _infer_variances(self, information: Floats, measured: Floats) -> Floats:
        """For each term, the variance of the normal prior that shrinks it as its mixture of scales would."""
        prior, options = self._chances, self._options
        variances = np.exp(prior @ np.log(options))
        for done in range(_PASSES):
            means, covariances = _posterior(information, measured, variances)
            # What the answers say of each term: its posterior, with its own prior divided out.
            errors = np.einsum("ktt->kt", covariances)
            precisions = np.maximum(1 / errors - 1 / variances, 1e-9 / variances)
            spreads = precisions[..., None] + 1 / options
            evidence = 0.5 * ((means / errors)[..., None] ** 2 / spreads - np.log(spreads * options)).sum(axis=0)
            chances, usual = normalised(np.log(prior) + evidence), precisions.mean(axis=0)[:, None]
            matched = np.average(np.broadcast_to(options, chances.shape), 1, chances / (1 + usual * options))
            variances = np.sqrt(variances * matched) if done else matched
        np.add.at(self._counts, self._orders, chances)
        return np.asarray(variances)


def _posterior(information: Floats, measured: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Each output's means and covariance."""
    covariances = np.linalg.inv(information + np.diag(1 / variances))
    return np.einsum("kts,ks->kt", covariances, measured), covariances


@functools.cache
def _answers_and_terms(depth: int) -> tuple[Bools, Bools]:
    """(leaves, depth) answers that lead to each leaf, and the (terms, depth) questions of each term."""
    answers = (np.arange(2**depth)[:, None] >> np.arange(depth)[::-1]) % 2 == 1
    return answers, answers[np.argsort(answers.sum(axis=1), kind="stable")[:_MOST_TERMS]]
