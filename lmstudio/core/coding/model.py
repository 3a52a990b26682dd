"""The coding model. A document's codes are hidden variables, anchored at the codes' names and fitted by EM.

docs/coding.md gives the formulas. Each score is a sum of named terms, in natural log-odds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray, ReadOnlyArrays
from lmstudio.core.coding.features import CodeEvidence, multiply_features, sum_features
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.topics.histograms import Histograms
from lmstudio.core.topics.mixture import e_step

# The weights of the terms of the main code's score.
_ANCHOR_WEIGHT, _CENTROID_WEIGHT, _NEIGHBOR_WEIGHT = 4.0, 4.0, 3.2
# EM multiplies the scores by this inverse temperature, which keeps similar codes from merging.
_SHARPNESS = 2.5
# With fewer texts per code than this, most neighbors have another code, so their weight is reduced.
_MIN_TEXTS_PER_CODE = 60
_REVIEWED_WEIGHT = 2.0
# EM restarts after each decision, with few passes: a converged fit would not leave its local optimum.
_MAX_PASSES, _MAX_PINNED_PASSES, _POSTERIOR_TOLERANCE = 20, 4, 0.002
# The weights of the terms of a code's strength in a text, and the log-odds per unit of strength.
_NEIGHBOR_SHARE, _MAIN_CODE_BONUS, _SLOPE = 0.3, 0.1, 15.0
# Two components always fit, even if a code is in no text or in all, so the threshold is kept in this range.
_THRESHOLD_RANGE = (0.18, 0.45)
# A few texts say little about the threshold, so it is averaged with a default that counts as this many.
_DEFAULT_THRESHOLD, _DEFAULT_THRESHOLD_WEIGHT = 0.28, 30
_MAX_THRESHOLD_ITERATIONS, _LIKELIHOOD_TOLERANCE = 100, 1e-5
# The standard deviations of the Gaussian priors on the parameters that are learned from decisions.
_TERM_PRIOR, _SHARED_BIAS_PRIOR, _FEATURE_PRIOR = 0.7, 2.0, 4.0
_MAX_SOLVER_ITERATIONS, _SOLVER_HISTORY_LENGTH = 25, 6
# `_fit_presence` does not depend on decisions, so it runs once for each evidence.
_presence_fits: WeakKeyDictionary[CodeEvidence, CodeFit] = WeakKeyDictionary()


@stored("CodingConvergence", "passes threshold_iterations")
@dataclass(frozen=True)
class CodingConvergence:
    """The objective after each iteration of the two EM stages.

    `main_code` is the mean leave-one-out log-likelihood per text, up to a constant. `threshold` is the mean
    log-likelihood per pair of a text and a code; it is empty for a coding with a single code per document.
    """

    main_code: tuple[float, ...]
    threshold: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class TrainingSet(ReadOnlyArrays):
    """Reviewed texts: `targets[i, k]` is 1 if text `rows[i]` has code k. It applies where `is_checked`."""

    rows: IntArray
    targets: FloatArray
    is_checked: BoolArray


@dataclass(frozen=True, eq=False)
class CodeFit:
    """`terms` maps the name of each term to its values, texts by codes."""

    terms: dict[str, FloatArray]
    convergence: CodingConvergence

    @cached_property
    def scores(self) -> FloatArray:
        scores: FloatArray = np.add.reduce(list(self.terms.values()), dtype=np.float32)
        return scores


def compute_probabilities(scores: FloatArray, single_code: bool) -> FloatArray:
    """Return the softmax of each row of `scores` if `single_code` is true, and otherwise their sigmoid."""
    if not single_code:
        return 0.5 + 0.5 * np.tanh(scores / 2)
    # The floor avoids subnormal numbers, which are slow.
    odds: FloatArray = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -40))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def fit_codes(
    evidence: CodeEvidence, training: TrainingSet, single_code: bool, progress: Progress = ignore_progress
) -> CodeFit:
    """Score every text for every code. The result depends only on the arguments, not on earlier fits."""
    if single_code:
        fit = _fit_main_code(evidence, training if len(training.rows) else None, progress)
    else:
        fit = _presence_fits[evidence] = _presence_fits.get(evidence) or _fit_presence(evidence, progress)
    if not len(training.rows):
        return fit
    progress("Learning from decisions")
    return replace(
        fit, terms=fit.terms | {"decisions": _fit_correction(evidence, fit, training, single_code)}
    )


def _compute_neighbor_trust(evidence: CodeEvidence) -> float:
    return min(len(evidence.encoded) / len(evidence.codes) / _MIN_TEXTS_PER_CODE, 1.0)


def _fit_main_code(evidence: CodeEvidence, training: TrainingSet | None, progress: Progress) -> CodeFit:
    """Fit a mixture with one code per text by leave-one-out EM. Reviewed texts are pinned.

    The prior of a text's code comes from its neighbors' posteriors (Ambroise and Govaert 1998).
    """
    features, graph = evidence.encoded.features, evidence.encoded.get_graph(progress)
    trust, weights = _compute_neighbor_trust(evidence), np.ones((len(features), 1), np.float32)
    if training:
        weights[training.rows] = _REVIEWED_WEIGHT
    neighbor_scale = trust * _NEIGHBOR_WEIGHT / np.maximum(graph.average_neighbors(weights), 1)
    terms, objectives = {"name": _ANCHOR_WEIGHT * evidence.anchor_similarities}, []
    posteriors = compute_probabilities(_SHARPNESS * terms["name"], True)
    for _ in range(_MAX_PINNED_PASSES if training else _MAX_PASSES):
        progress("Fitting codes")
        weighted = posteriors * weights
        if training:
            weighted[training.rows] = training.targets * _REVIEWED_WEIGHT
        terms["documents"] = trust**0.5 * _CENTROID_WEIGHT * _compute_centroid_cosines(features, weighted)
        terms["neighbors"] = neighbor_scale * graph.average_neighbors(weighted)
        scores = _SHARPNESS * (terms["name"] + terms["documents"] + terms["neighbors"])
        previous, posteriors = posteriors, compute_probabilities(scores, True)
        objectives.append(float(np.mean(scores.max(axis=1) - np.log(posteriors.max(axis=1)))))
        if np.abs(posteriors - previous).sum() < _POSTERIOR_TOLERANCE * len(posteriors):
            break
    return CodeFit(terms, CodingConvergence(tuple(objectives)))


def _compute_centroid_cosines(features: Histograms, weights: FloatArray) -> FloatArray:
    """Return x_t . (S_k - w_tk x_t) / |S_k - w_tk x_t|, where S_k is the sum of w_tk x_t and |x_t| = 1."""
    sums = sum_features(features, weights)
    products = multiply_features(features, *sums)
    squares = sum((part * part).sum(axis=0) for part in sums) + weights * (weights - 2 * products)
    cosines: FloatArray = np.maximum(products - weights, -np.abs(products)) / np.sqrt(np.maximum(squares, 1))
    return cosines


def _fit_presence(evidence: CodeEvidence, progress: Progress) -> CodeFit:
    """Score each code as present or absent in each text, with no decisions."""
    main_fit, scores = _fit_main_code(evidence, None, progress), evidence.token_scores
    main_posteriors = compute_probabilities(_SHARPNESS * main_fit.scores, True)
    # Abstract names are less similar to their best tokens than concrete names. Half of that gap is removed.
    peaks = np.sort(scores, axis=0)[-max(len(scores) // 100, 5) :].mean(axis=0) + 0.05
    scores = scores * np.sqrt(peaks.max() / peaks)
    neighbor_share = _NEIGHBOR_SHARE * _compute_neighbor_trust(evidence)
    neighbor_scores = evidence.encoded.get_graph(progress).average_neighbors(scores)
    strengths = {
        "best word": scores,
        # Neighbors share a text's main theme, so their lack of a code is no evidence against it.
        "neighbors": neighbor_share * np.maximum(neighbor_scores - scores, 0),
        "main code": _MAIN_CODE_BONUS * (main_posteriors - 1 / len(evidence.codes)),
    }
    threshold, likelihoods = fit_threshold(np.add.reduce(list(strengths.values())))
    candidates = [np.clip(threshold, *_THRESHOLD_RANGE), _DEFAULT_THRESHOLD]
    threshold = float(np.average(candidates, weights=[len(scores), _DEFAULT_THRESHOLD_WEIGHT]))
    strengths["threshold"] = np.full_like(scores, -threshold)
    terms = {name: _SLOPE * values for name, values in strengths.items()}
    return CodeFit(terms, replace(main_fit.convergence, threshold=likelihoods))


def fit_threshold(strengths: FloatArray) -> tuple[float, tuple[float, ...]]:
    """Fit two Gaussians of equal variance to `strengths` by EM: one for absent codes and one for present.

    Return the strength at which both are equally probable, and the mean log-likelihood after each iteration.
    """
    counts, edges = np.histogram(strengths, 1000, (-0.5, 1.5))
    values, weights = (edges[:-1] + edges[1:]) / 2, counts / max(int(counts.sum()), 1)
    is_present = values > np.quantile(strengths.max(axis=1), 0.99) / 2
    posteriors, likelihoods = np.array([~is_present, is_present], float), list[float]()
    for _ in range(_MAX_THRESHOLD_ITERATIONS):
        priors = posteriors @ weights + 1e-12
        means = posteriors @ (weights * values) / priors
        squares = (values - means[:, None]) ** 2
        variance = max(float((posteriors * squares).sum(axis=0) @ weights), 1e-4)
        log_joint = np.log(priors)[:, None] - (squares / variance + np.log(2 * np.pi * variance)) / 2
        transposed, log_totals = e_step(log_joint.T)
        posteriors = transposed.T
        likelihoods.append(float(log_totals @ weights))
        if len(likelihoods) > 1 and likelihoods[-1] - likelihoods[-2] < _LIKELIHOOD_TOLERANCE:
            break
    prior_shift = variance * np.log(priors[0] / priors[1]) / max(means[1] - means[0], 1e-6)
    return float(means.mean() + prior_shift), tuple(likelihoods)


def _fit_correction(
    evidence: CodeEvidence, fit: CodeFit, training: TrainingSet, single_code: bool
) -> FloatArray:
    """Return what logistic regression on the reviewed texts adds to `fit.scores`.

    Weights that all codes share rescale the terms, so a decision about one code also calibrates the
    others. Each code also has its own bias and its own weights on the texts' features.
    """
    features, code_count = evidence.encoded.features, len(evidence.codes)
    terms = [values for name, values in fit.terms.items() if name != "threshold"]
    shared = [_TERM_PRIOR * (values - values.mean()) / max(float(values.std()), 0.1) for values in terms]
    shared.append(np.full_like(fit.scores, _SHARED_BIAS_PRIOR))
    reviewed, targets = features.select_rows(training.rows), training.targets * training.is_checked
    is_used = reviewed.document_frequencies > 0
    reviewed, offsets = reviewed.select_words(is_used), fit.scores[training.rows]
    reviewed_shared = np.stack([values[training.rows] for values in shared], axis=-1)
    assert reviewed.vectors is not None
    sizes = [
        len(shared),
        code_count,
        reviewed.word_count * code_count,
        reviewed.vectors.shape[1] * code_count,
    ]

    def split_parameters(parameters: FloatArray) -> list[FloatArray]:
        shared_weights, biases, *matrices = np.split(parameters, np.cumsum(sizes[:-1]))
        return [
            shared_weights,
            biases,
            *(_FEATURE_PRIOR * matrix.reshape(-1, code_count) for matrix in matrices),
        ]

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        shared_weights, biases, word_weights, vector_weights = split_parameters(parameters)
        scores = offsets + reviewed_shared @ shared_weights + biases
        scores += multiply_features(reviewed, word_weights, vector_weights)
        scores = np.where(training.is_checked, scores, np.float32(-50))
        probabilities = compute_probabilities(scores, single_code)
        if single_code:
            normalizers = scores.max(axis=1) - np.log(probabilities.max(axis=1))
        else:
            normalizers = np.logaddexp(0, scores)
        loss = normalizers.sum(dtype=float) - (targets * scores).sum(dtype=float)
        errors = probabilities - targets
        gradients: list[FloatArray] = [np.tensordot(errors, reviewed_shared), errors.sum(axis=0)]
        gradients += [_FEATURE_PRIOR * sums.ravel() for sums in sum_features(reviewed, errors)]
        return float(loss + parameters @ parameters / 2), np.concatenate(gradients) + parameters

    solution = minimize_convex(compute_loss, np.zeros(sum(sizes), np.float32))
    shared_weights, biases, used_word_weights, vector_weights = split_parameters(solution)
    word_weights = np.zeros((features.word_count, code_count), np.float32)
    word_weights[is_used] = used_word_weights
    correction = multiply_features(features, word_weights, vector_weights) + biases
    for weight, values in zip(shared_weights, shared, strict=True):
        correction += weight * values
    return correction


def minimize_convex(
    compute_loss: Callable[[FloatArray], tuple[float, FloatArray]], start: FloatArray
) -> FloatArray:
    """Minimize a strictly convex function by L-BFGS with backtracking (Nocedal and Wright, algorithm 7.4).

    `compute_loss` returns the value and the gradient.
    """
    point, (loss, gradient) = start, compute_loss(start)
    history: list[tuple[FloatArray, FloatArray, float]] = []
    scale = 1 / max(float(np.linalg.norm(gradient)), 1)
    for _ in range(_MAX_SOLVER_ITERATIONS):
        direction, coefficients = -gradient, []
        for step, change, curvature in reversed(history):
            coefficients.append(float(step @ direction) / curvature)
            direction -= coefficients[-1] * change
        direction *= scale
        for step, change, curvature in history:
            direction += (coefficients.pop() - float(change @ direction) / curvature) * step
        while (descent := -float(gradient @ direction)) > 1e-4 * max(loss, 1):
            new_loss, new_gradient = compute_loss(point + direction)
            if new_loss <= loss - 1e-4 * descent:
                break
            direction /= 4
        else:
            break
        change = new_gradient - gradient
        history = [*history, (direction, change, float(direction @ change))][-_SOLVER_HISTORY_LENGTH:]
        scale = history[-1][2] / float(change @ change)
        point, loss, gradient = point + direction, new_loss, new_gradient
    return point
