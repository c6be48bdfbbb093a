"""The four operations on a case, as each tool's users would write them."""

from functools import partial

import numpy as np

import dbnkit

OPERATIONS = ("likelihood", "posteriors", "Viterbi", "EM iteration")


def dbnkit_operations(case, workers=1):
    network, data = case.network(), case.dataset()
    return (
        partial(dbnkit.log_likelihood, network, data, workers=workers),
        partial(dbnkit.smooth, network, data, case.names, workers=workers),
        partial(dbnkit.viterbi, network, data, case.names, workers=workers),
        partial(dbnkit.fit, network, data, iterations=1, workers=workers),
    )


def _hmmlearn_model(case):
    from hmmlearn import hmm

    start, transition = case.flat
    options = {"n_iter": 1, "init_params": "", "implementation": "scaling"}
    if case.emission is not None:
        model = hmm.CategoricalHMM(len(start), n_features=case.emission.shape[1], **options)
        model.emissionprob_ = case.emission
    elif case.weights.shape[1] == 1:
        model = hmm.GaussianHMM(len(start), **options)
        model.means_, model.covars_ = case.mean[:, 0], case.variance[:, 0]
    else:
        model = hmm.GMMHMM(len(start), case.weights.shape[1], **options)
        model.weights_, model.means_, model.covars_ = case.weights, case.mean, case.variance
        model.n_features = case.mean.shape[-1]
        # It would cluster the data for a start even when it is given one.
        model._init = lambda *_: model._init_covar_priors() or model._fix_priors_shape()
    model.startprob_, model.transmat_ = start, transition
    return model


def hmmlearn_operations(case):
    model, data = _hmmlearn_model(case), case.observations.reshape(len(case.observations), -1)
    methods = (model.score, model.predict_proba, model.decode, model.fit)
    return [partial(method, data, case.lengths) for method in methods]


def _dynamax_model(case):
    from dynamax import hidden_markov_model as hmm
    from jax.numpy import array, log

    start, transition = map(array, case.flat)
    if case.emission is not None:
        model = hmm.CategoricalHMM(len(start), 1, case.emission.shape[1])
        given = {"emission_probs": case.emission[:, None]}
        # A plain look-up makes it several times as fast as its own distribution objects do.
        model.emission_component._compute_conditional_logliks = lambda own, symbols, _=None: log(
            own.probs[:, 0].T
        )[symbols[:, 0]]
    elif case.weights.shape[1] == 1:
        model = hmm.DiagonalGaussianHMM(len(start), case.mean.shape[-1])
        given = {
            "emission_means": case.mean[:, 0],
            "emission_scale_diags": np.sqrt(case.variance[:, 0]),
        }
    else:
        model = hmm.DiagonalGaussianMixtureHMM(*case.mean.shape)
        given = {
            "emission_weights": case.weights,
            "emission_means": case.mean,
            "emission_scale_diags": np.sqrt(case.variance),
        }
    given = {name: array(values) for name, values in given.items()}
    return model, *model.initialize(initial_probs=start, transition_matrix=transition, **given)


def dynamax_operations(case):
    """Compiled beforehand. It needs sequences of one length, so the steps are cut anew."""
    import jax

    jax.config.update("jax_enable_x64", True)
    model, parameters, properties = _dynamax_model(case)
    count = len(case.lengths)
    length = len(case.observations) // count
    data = jax.numpy.array(case.observations[: count * length].reshape(count, length, -1))

    def each(method):
        return jax.vmap(method, in_axes=(None, 0))

    def em_iteration(parameters, data):
        statistics, _ = each(model.e_step)(parameters, data)
        state = model.initialize_m_step_state(parameters, properties)
        return model.m_step(parameters, properties, statistics, state)

    functions = (
        lambda *given: each(model.marginal_log_prob)(*given).sum(),
        lambda *given: each(model.smoother)(*given).smoothed_probs,
        each(model.most_likely_states),
        em_iteration,
    )
    compiled = [jax.jit(function).lower(parameters, data).compile() for function in functions]
    return [lambda run=run: jax.block_until_ready(run(parameters, data)) for run in compiled]
