"""Finance, statistics, machine learning, networks, sound and images."""

import numpy as np
from catalog import program
from numpy.lib.stride_tricks import sliding_window_view


@program(lambda rng: (rng.normal(size=(10000, 64)), 100.0, 105.0, 0.03, 0.2))
def asian_option(normals, spot, strike, rate, sigma, maturity=1.0):
    paths, steps = normals.shape
    dt = maturity / steps
    increments = (rate - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * normals
    prices = spot * np.exp(np.cumsum(increments, axis=1))
    payoff = np.exp(-rate * maturity) * np.maximum(prices.mean(axis=1) - strike, 0.0)
    return payoff.mean(), payoff.std() / np.sqrt(paths)


@program(lambda rng: (100 * np.exp(rng.normal(0, 0.01, (2500, 60)).cumsum(axis=0)),))
def portfolio_risk(prices):
    returns = np.diff(np.log(prices), axis=0)
    covariance = np.cov(returns, rowvar=False)
    weights = np.linalg.solve(covariance, np.ones(len(covariance)))
    weights /= weights.sum()
    daily = returns @ weights
    value_at_risk = np.quantile(daily, 0.05)
    shortfall = daily[daily <= value_at_risk].mean()
    wealth = np.cumprod(1 + daily)
    drawdown = 1 - wealth / np.maximum.accumulate(wealth)
    return weights, value_at_risk, shortfall, drawdown.max()


def income_process(rng):
    return np.linspace(0.1, 10, 200), rng.uniform(0.8, 1.2, 5), rng.dirichlet(np.ones(5), 5)


@program(income_process)
def value_function_iteration(capital, productivity, transition, beta=0.95, iterations=25):
    resources = productivity[:, None] * capital**0.36 + 0.9 * capital
    consumption = resources[:, :, None] - capital[None, None, :]
    utility = np.full(consumption.shape, -np.inf)
    feasible = consumption > 0
    utility[feasible] = np.log(consumption[feasible])
    value = np.zeros(resources.shape)
    for _ in range(iterations):
        objective = utility + beta * (transition @ value)[:, None, :]
        value = objective.max(axis=2)
    return value, capital[objective.argmax(axis=2)]


@program(lambda rng: (rng.normal(size=(5000, 8)) + rng.integers(0, 3, (5000, 1)),))
def k_means(points, k=10, iterations=8):
    centres = points[:k].copy()
    for _ in range(iterations):
        distances = np.linalg.norm(points[:, None] - centres[None], axis=-1)
        labels = distances.argmin(axis=1)
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        centres = sums / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
    return centres, labels


def small_classifier(rng):
    X = rng.normal(size=(512, 64)).astype(np.float32)
    W1, W2 = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in [(64, 128), (128, 10)])
    return X, rng.integers(0, 10, 512), W1, W2


@program(small_classifier)
def backpropagation(X, y, W1, W2, rate=0.1, epochs=5):
    n = X.shape[0]
    for _ in range(epochs):
        hidden = np.maximum(0, X.dot(W1))
        logits = hidden.dot(W2)
        probs = np.exp(logits - logits.max(axis=1, keepdims=True))
        probs /= probs.sum(axis=1, keepdims=True)
        loss = -np.log(probs[range(n), y]).mean()
        probs[range(n), y] -= 1
        d_hidden = probs.dot(W2.T)
        d_hidden[hidden <= 0] = 0
        W2 -= rate / n * hidden.T.dot(probs)
        W1 -= rate / n * X.T.dot(d_hidden)
    return loss


@program(lambda rng: (rng.uniform(-3, 3, 400), rng.normal(size=400), np.linspace(-3, 3, 300)))
def gaussian_process(x, y, x_new, scale=0.5, noise=0.1):
    def kernel(a, b):
        return np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / scale**2)

    L = np.linalg.cholesky(kernel(x, x) + noise * np.identity(len(x)))
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
    cross = kernel(x, x_new)
    v = np.linalg.solve(L, cross)
    evidence = -0.5 * y @ alpha - np.log(np.diag(L)).sum()
    return cross.T @ alpha, 1 - np.sum(v**2, axis=0), evidence


@program(lambda rng: (*rng.integers(0, 20000, (2, 200000)), 20000))
def pagerank(sources, targets, n, damping=0.85, iterations=15):
    degree = np.bincount(sources, minlength=n)
    rank = np.ones(n) / n
    for _ in range(iterations):
        share = rank / np.where(degree == 0, 1, degree)
        inflow = np.bincount(targets, weights=share[sources], minlength=n)
        rank = (1 - damping) / n + damping * (inflow + rank[degree == 0].sum() / n)
    return rank, np.argsort(rank)[::-1][:10]


@program(lambda rng: (rng.normal(size=160000), rng.random((40, 257))))
def mel_spectrogram(signal, filters, width=512, hop=160):
    emphasised = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
    frames = sliding_window_view(emphasised, width)[::hop] * np.hanning(width)
    power = np.abs(np.fft.rfft(frames, axis=1)) ** 2 / width
    decibels = 10 * np.log10(np.dot(power, filters.T) + 1e-10)
    return decibels - np.median(decibels, axis=0)


@program(lambda rng: (rng.integers(0, 256, (480, 640, 3), dtype=np.uint8),))
def equalised_edges(image):
    grey = (image @ np.array([0.299, 0.587, 0.114])).astype(np.uint8)
    counts, edges = np.histogram(grey, bins=256, range=(0, 256))
    cdf = counts.cumsum() / grey.size
    flat = np.pad(np.interp(grey, edges[:-1], cdf), 1, mode="edge")
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    gx, gy = np.zeros(grey.shape), np.zeros(grey.shape)
    for i in range(3):
        for j in range(3):
            window = flat[i : i + grey.shape[0], j : j + grey.shape[1]]
            gx += sobel[i, j] * window
            gy += sobel[j, i] * window
    return np.sqrt(gx**2 + gy**2)
