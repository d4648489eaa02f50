"""Epidemics, neurons, genes, molecules and patterns."""

import numpy as np
from catalog import program


@program(lambda rng: (rng.uniform(0.2, 0.6, 5000), rng.uniform(0.05, 0.2, 5000), 0.5))
def seir_ensemble(beta, gamma, dt, sigma=0.2, steps=40):
    def rates(y):
        S, E, infectious, _ = y
        new = beta * S * infectious
        return np.array([-new, new - sigma * E, sigma * E - gamma * infectious, gamma * infectious])

    y = np.outer([0.99, 0.0, 0.01, 0.0], np.ones_like(beta))
    peak = np.zeros_like(beta)
    for _ in range(steps):
        k1 = rates(y)
        k2 = rates(y + 0.5 * dt * k1)
        k3 = rates(y + 0.5 * dt * k2)
        k4 = rates(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        np.maximum(peak, y[2], out=peak)
    return np.percentile(peak, [5, 50, 95]), y[3].mean()


@program(lambda rng: (rng.normal(0, 0.3, (400, 400)), rng.uniform(10, 40, (60, 400)), 1.0))
def integrate_and_fire(weights, current, dt, tau=10.0, rest=-65.0, threshold=-50.0):
    steps, n = current.shape
    v = np.full(n, rest)
    spikes = np.zeros((steps, n), dtype=bool)
    synaptic = np.zeros(n)
    for t in range(steps):
        v += dt / tau * (rest - v + current[t]) + synaptic
        fired = v >= threshold
        v[fired] = rest
        spikes[t] = fired
        synaptic = weights @ fired.astype(float)
    return spikes.sum(axis=0) / (steps * dt), np.count_nonzero(spikes)


@program(lambda rng: (rng.gamma(2, 50, (8000, 24)),))
def quantile_normalisation(counts):
    logged = np.log2(counts + 1)
    ranks = np.argsort(np.argsort(logged, axis=0), axis=0)
    normalised = np.sort(logged, axis=0).mean(axis=1)[ranks]
    treated, control = np.split(normalised, 2, axis=1)
    spread = np.sqrt((treated.var(axis=1, ddof=1) + control.var(axis=1, ddof=1)) / 12)
    return (treated.mean(axis=1) - control.mean(axis=1)) / spread


def hidden_markov_model(rng):
    transition, emission = rng.dirichlet(np.ones(32), 32), rng.dirichlet(np.ones(4), 32)
    return np.log(transition), np.log(emission), rng.integers(0, 4, 150)


@program(hidden_markov_model)
def viterbi(log_transition, log_emission, sequence):
    T, K = len(sequence), log_transition.shape[0]
    score = log_emission[:, sequence[0]] - np.log(K)
    back = np.zeros((T, K), dtype=np.int64)
    for t in range(1, T):
        candidates = score[:, None] + log_transition
        back[t] = np.argmax(candidates, axis=0)
        score = np.max(candidates, axis=0) + log_emission[:, sequence[t]]
    path = np.zeros(T, dtype=np.int64)
    path[-1] = np.argmax(score)
    for t in range(T - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()


@program(lambda rng: (rng.normal(size=(500, 300, 3)), rng.normal(size=(300, 3))))
def kabsch_rmsd(frames, reference):
    frames = frames - frames.mean(axis=1, keepdims=True)
    reference = reference - reference.mean(axis=0)
    U, _, Vt = np.linalg.svd(frames.transpose(0, 2, 1) @ reference)
    U[:, :, -1] *= np.sign(np.linalg.det(U @ Vt))[:, None]
    aligned = frames @ (U @ Vt)
    return np.sqrt(np.mean(np.sum((aligned - reference) ** 2, axis=-1), axis=-1))


def periodic_laplacian(a):
    padded = np.pad(a, 1, mode="wrap")
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * a


@program(lambda rng: (rng.uniform(0.5, 1, (256, 256)), rng.uniform(0, 0.25, (256, 256))))
def gray_scott(u, v, feed=0.035, kill=0.06, steps=20):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * periodic_laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * periodic_laplacian(v) + reaction - (feed + kill) * v
    return u, v
