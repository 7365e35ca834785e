"""The model of missingness, one feature at a time, with dense matrices and fine grids."""

import numpy as np
from scipy.special import expit
from scipy.stats import multivariate_normal


def factor_posterior(loadings, noise, deviation, seen):
    """Mean and covariance of every cell's factor part. The first score has a flat prior."""
    prior = np.diag([0] + [1] * (loadings.shape[1] - 1))
    weighted = loadings[seen].T / noise[seen]
    covariance = np.linalg.inv(prior + weighted @ loadings[seen])
    return loadings @ covariance @ weighted @ deviation[seen], loadings @ covariance @ loadings.T


def undetected(mean, sd, intercept, slope, chance):
    """Mean and variance of a normal value, given that a logistic curve or chance lost it."""
    x = mean + sd * np.linspace(-9, 9, 4001)
    weight = np.exp(-0.5 * ((x - mean) / sd) ** 2)
    weight *= chance + (1 - chance) * expit(-intercept - slope * x)
    centre = np.average(x, weights=weight)
    return centre, np.average((x - centre) ** 2, weights=weight)


def below_limit(truth, share, softness, seed=0):
    chances = expit((np.quantile(truth, share) - truth) / softness)
    return np.random.default_rng(seed).random(truth.shape) < chances


def robust_posterior(loadings, sample_noise, expected_noise, deviation, seen, degrees=4):
    """`factor_posterior` after the cells' weights and the noise were found once, under t noise.

    Also each cell's noise, and the variational bound of the log likelihood, up to a constant.
    """
    mean, covariance = factor_posterior(loadings, expected_noise * sample_noise, deviation, seen)
    misses, variances = (deviation - mean) ** 2 / sample_noise, covariance.diagonal() / sample_noise
    weights = (degrees + 1) / (degrees + (misses + variances) / expected_noise)
    spare = max(np.sum(1 - weights * variances / expected_noise, where=seen), 0)
    noise = (np.sum(weights * misses, where=seen) + degrees * expected_noise) / (degrees + spare)
    noises = noise * sample_noise / weights
    # The flat prior of the mean is a very wide one.
    wide = loadings @ np.diag([1e6] + [1] * (loadings.shape[1] - 1)) @ loadings.T + np.diag(noises)
    bound = multivariate_normal.logpdf(deviation[seen], cov=wide[np.ix_(seen, seen)])
    bound += degrees / 2 * np.sum(np.log(weights) - weights, where=seen)
    bound -= degrees / 2 * (np.log(noise) + expected_noise / noise)
    return *factor_posterior(loadings, noises, deviation, seen), noise * sample_noise, bound
